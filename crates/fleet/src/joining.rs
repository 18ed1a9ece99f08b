//! Connecting, with credentials and TLS, and making sure of the streams.

use std::time::Duration;

use async_nats::jetstream::{self, object_store, stream};
use async_nats::{ConnectErrorKind, ConnectOptions, Event, ServerAddr};
use percent_encoding::percent_decode_str;
use segue_model::{Environment, Error, ErrorKind, Nats, Result};
use tokio::sync::watch;

use crate::{Fleet, LIFE, ROLL_CALL};

const MAX_CREDENTIAL_BYTES: u64 = 1 << 20;
const PATIENCE: Duration = Duration::from_secs(5);

/// The same that NATS's own tools read.
const USER: &str = "NATS_USER";
const PASSWORD: &str = "NATS_PASSWORD";
const TOKEN: &str = "NATS_TOKEN";

fn addresses(url: &str) -> Result<Vec<ServerAddr>> {
    let wrong =
        |_| Error::usage("that is not the address of a NATS server, such as nats://HOST:4222 or tls://HOST:4222");
    url.split(',').map(|address| address.trim().parse().map_err(wrong)).collect()
}

/// Moves a user and password, or a token, from an address to the environment, which is never stored.
pub fn without_secrets(url: &str, env: &mut Environment) -> Result<String> {
    let plain = |address: ServerAddr| {
        let secrets = match (address.username(), address.password()) {
            (Some(user), Some(password)) => vec![(USER, user), (PASSWORD, password)],
            (token, _) => Vec::from_iter(token.map(|token| (TOKEN, token))),
        };
        env.0.extend(
            secrets
                .into_iter()
                .map(|(name, value)| (name.into(), percent_decode_str(value).decode_utf8_lossy().into())),
        );
        let mut url = address.into_inner();
        let _ = (url.set_username(""), url.set_password(None));
        url.to_string()
    };
    Ok(addresses(url)?.into_iter().map(plain).collect::<Vec<_>>().join(","))
}

/// Takes the server's credentials out of an environment. With them, an agent's code could read every task.
pub fn take_secrets(env: &mut Environment) -> Environment {
    Environment(env.0.extract_if(.., |name, _| name.starts_with("NATS_")).collect())
}

fn options(nats: &Nats, env: &Environment, servers: &[ServerAddr]) -> Result<ConnectOptions> {
    let (mut options, given) =
        (ConnectOptions::new(), |name| env.get(name).filter(|value| !value.is_empty()).map(String::from));
    let unreadable = |path: &std::path::Path, error| Error::usage(format!("cannot use {}: {error}", path.display()));
    for path in [&nats.ca, &nats.cert, &nats.key, &nats.creds].into_iter().flatten() {
        // A pipe or a device could block the daemon, or never end.
        if path.metadata().is_ok_and(|found| !found.is_file() || found.len() > MAX_CREDENTIAL_BYTES) {
            let why = format!("it is not a plain file of at most {} MiB", MAX_CREDENTIAL_BYTES >> 20);
            return Err(unreadable(path, std::io::Error::other(why)));
        }
        std::fs::File::open(path).map_err(|error| unreadable(path, error))?;
    }
    if let Some(path) = &nats.creds {
        let text = std::fs::read_to_string(path).map_err(|error| unreadable(path, error))?;
        let text = text.trim_start_matches('\u{feff}').trim();
        options = if text.starts_with("SU") {
            options.nkey(text.into())
        } else {
            options.credentials(&format!("{text}\n")).map_err(|error| unreadable(path, error))?
        };
    }
    let (pair, token) = (given(USER).zip(given(PASSWORD)), given(TOKEN));
    let is_near = |server: &ServerAddr| {
        server.host() == "localhost"
            || server.host().parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback())
    };
    // A password would otherwise cross the network as it is.
    let needs_tls =
        nats.ca.is_some() || nats.cert.is_some() || (pair.is_some() || token.is_some()) && !servers.iter().all(is_near);
    options = match (pair, token) {
        (Some((user, password)), _) => options.user_and_password(user, password),
        (_, Some(token)) => options.token(token),
        _ => options,
    };
    options = nats.ca.iter().fold(options, |options, ca| options.add_root_certificates(ca.clone()));
    options = nats
        .cert
        .iter()
        .zip(&nats.key)
        .fold(options, |options, (cert, key)| options.add_client_certificate(cert.clone(), key.clone()));
    Ok(options.require_tls(needs_tls))
}

fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |error| error.source())
}

fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}

/// That is how a failed handshake comes.
fn is_of_tls(error: &async_nats::ConnectError) -> bool {
    causes(error)
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>()?.get_ref())
        .any(|inner| inner.is::<async_nats::rustls::Error>())
}

impl Fleet {
    /// It fails soon if the server is not there. Once it has been, the connection is mended for ever.
    pub async fn join(nats: &Nats, env: &Environment) -> Result<Self> {
        let ((connected, connections), servers, url) = (watch::channel(()), addresses(&nats.url)?, &nats.url);
        let options = options(nats, env, &servers)?
            .name("segue")
            .connection_timeout(PATIENCE)
            .ping_interval(2 * PATIENCE)
            .reconnect_delay_callback(|tries| Duration::from_millis(50 * tries.saturating_sub(1).min(20) as u64))
            .event_callback(move |event| {
                matches!(event, Event::Connected).then(|| connected.send_replace(()));
                async {}
            });
        let unreachable = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::Unavailable, format!("cannot reach the NATS server at {url}: {cause}"))
                .hint("Check the address, and that `nats-server -js` is running there.")
        };
        let connected = tokio::time::timeout(2 * PATIENCE, options.connect(servers))
            .await
            .map_err(|_| unreachable(&"it does not answer"))?;
        let client = connected.map_err(|error| match (error.kind(), cause(&error)) {
            (ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation, cause) => Error::usage(
                format!("the NATS server at {url} refuses the credentials, or their lack: {cause}"),
            )
            .hint(format!("Give them with --nats-creds, in the address, or as {USER} and {PASSWORD}, or {TOKEN}.")),
            (kind, cause) if kind == ConnectErrorKind::Tls || is_of_tls(&error) => Error::usage(format!(
                "there is no TLS with the NATS server at {url}: {cause}"
            ))
            .hint("Name its authority with --nats-ca. A password or token goes beyond this machine only over TLS."),
            (_, cause) => unreachable(&cause),
        })?;
        Self::furnish(client, connections).await.map_err(|error| {
            Error::new(ErrorKind::Unavailable, format!("cannot use JetStream at {url}: {}", cause(&*error)))
                .hint("Start the server with -js, and let the account use JetStream.")
        })
    }

    /// What is there is left as it is, so an operator can give it more replicas or other limits.
    async fn furnish(client: async_nats::Client, connections: watch::Receiver<()>) -> Result<Self, async_nats::Error> {
        let jetstream = jetstream::new(client.clone());
        let config = |name: &str, subjects: &str| stream::Config {
            name: name.into(),
            subjects: vec![subjects.into()],
            max_age: LIFE,
            ..Default::default()
        };
        let queue = stream::Config {
            retention: stream::RetentionPolicy::WorkQueue,
            duplicate_window: LIFE / 7,
            ..config("SEGUE_TASKS", "segue.task.>")
        };
        let tasks = jetstream.get_or_create_stream(queue).await?;
        let reports = jetstream.get_or_create_stream(config("SEGUE_REPORTS", "segue.job.>")).await?;
        let files = match jetstream.get_object_store("SEGUE_FILES").await {
            Ok(files) => files,
            Err(_) => {
                jetstream
                    .create_object_store(object_store::Config {
                        bucket: "SEGUE_FILES".into(),
                        max_age: LIFE,
                        ..Default::default()
                    })
                    .await?
            }
        };
        // This is a key-value bucket, which the library cannot make on a server of 2.9.
        let bucket = config("KV_SEGUE_WORKERS", "$KV.SEGUE_WORKERS.>");
        jetstream
            .get_or_create_stream(stream::Config { max_age: 3 * ROLL_CALL, max_messages_per_subject: 1, ..bucket })
            .await?;
        let roster = jetstream.get_key_value("SEGUE_WORKERS").await?;
        Ok(Self { client, jetstream, tasks, reports, files, roster, connections })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_leave_the_address() {
        let mut env = Environment::default();
        assert_eq!(
            without_secrets("tls://me:p%40ss@a.example:1, b.example", &mut env).unwrap(),
            "tls://a.example:1,nats://b.example"
        );
        assert_eq!((env.get(USER), env.get(PASSWORD)), (Some("me"), Some("p@ss")));
        assert_eq!(without_secrets("nats://t0ken@a.example", &mut env).unwrap(), "nats://a.example");
        assert_eq!(env.get(TOKEN), Some("t0ken"));
        assert!(!without_secrets("http://me:secret@a.example", &mut env).unwrap_err().message.contains("secret"));
    }
}
