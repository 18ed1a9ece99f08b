//! The machines that this one is paired with, and reaching one by what the user has typed.

use std::path::PathBuf;

use segue_client::{Client, Host};
use segue_model::{About, Error, Result};

use crate::context;

pub const TOKEN_VARIABLE: &str = "SEGUE_TOKEN";

/// Stands for this machine where a host is named.
pub const HERE: &str = "here";

pub fn all() -> Result<Vec<Host>> {
    let file = segue_client::surroundings::home()?.hosts_file();
    match std::fs::read(&file) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(vec![]),
        read => serde_json::from_slice(&read.map_err(|error| Error::file("read", &file, error))?)
            .map_err(|error| Error::file("read", &file, error)),
    }
}

pub fn save(hosts: &[Host]) -> Result<()> {
    segue_web::write_private(&segue_client::surroundings::home()?.hosts_file(), &serde_json::to_vec_pretty(hosts)?)
}

pub fn unknown(name: &str) -> Error {
    Error::not_found(format!("no host is named `{name}`"))
        .hint("`segue hosts` lists them. To add one, run `segue pair` there.")
}

pub fn client_of(host: Host) -> Result<Client> {
    context::own_client()?.of_host(host, std::env::var("SSL_CERT_FILE").ok().as_deref())
}

/// `written` is `NAME`, `NAME:DIR`, or a listener's address. Also returns that directory, as the host sees it.
pub async fn reach(written: &str) -> Result<(Client, About, Option<PathBuf>)> {
    let (host, dir) = if written.contains("://") {
        let unset = |_| {
            Error::usage(format!("an address needs a token in {TOKEN_VARIABLE}"))
                .hint("Or pair with it once: run `segue pair` there.")
        };
        let (url, token) = (written.trim_end_matches('/').to_owned(), std::env::var(TOKEN_VARIABLE).map_err(unset)?);
        (Host { name: url.rsplit('@').next().unwrap_or_default().into(), url, token, fingerprint: None }, None)
    } else {
        let (name, dir) =
            written.split_once(':').map_or((written, None), |(name, dir)| (name, Some(PathBuf::from(dir))));
        (all()?.into_iter().find(|host| host.name.eq_ignore_ascii_case(name)).ok_or_else(|| unknown(name))?, dir)
    };
    let mut client = client_of(host)?;
    let about = client.about().await?;
    let dir = dir.map(|dir| match (dir.strip_prefix("~"), &about.home) {
        (Ok(rest), Some(home)) => PathBuf::from(home).join(rest),
        _ => about.cwd.join(dir),
    });
    Ok((client, about, dir))
}
