//! Web push: what the daemon routes to a device that has no page open goes, encrypted for it, to its own push service.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::http::Uri;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use p256::ecdsa::signature::Signer;
use p256::ecdsa::{Signature, SigningKey};
use p256::elliptic_curve::rand_core::OsRng;
use segue_model::{Error, Home, Push, PushMessage, Result, Subscription};
use serde_json::json;

use crate::Site;

const RETRY_PAUSE: Duration = Duration::from_secs(2);
const SEND_PATIENCE: Duration = Duration::from_secs(15);
const LIFE_SECONDS: u64 = 12 * 3600;

/// By this, a push service knows that a message is from the server that its device subscribed to.
#[derive(Clone)]
pub struct Key(SigningKey);

impl Key {
    pub fn load(home: &Home) -> Result<Self> {
        let file = home.push_dir().join("key");
        if !file.exists() {
            crate::write_private(&file, &SigningKey::random(&mut OsRng).to_bytes())?;
        }
        let bytes = std::fs::read(&file).map_err(|error| Error::file("read", &file, error))?;
        SigningKey::from_slice(&bytes).map(Self).map_err(|error| Error::file("read", &file, error))
    }

    pub fn public(&self) -> String {
        URL_SAFE_NO_PAD.encode(self.0.verifying_key().to_encoded_point(false))
    }

    /// RFC 8292.
    fn authorization(&self, endpoint: &Uri) -> Option<String> {
        let expires = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs() + LIFE_SECONDS;
        let claims = json!({"aud": format!("https://{}", endpoint.authority()?), "exp": expires, "sub": "mailto:segue@example.com"});
        let signed = [json!({"typ": "JWT", "alg": "ES256"}), claims]
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let signature: Signature = self.0.sign(signed.as_bytes());
        Some(format!("vapid t={signed}.{}, k={}", URL_SAFE_NO_PAD.encode(signature.to_bytes()), self.public()))
    }
}

/// Of several listeners, one sends. Following the daemon also keeps it there for the devices.
pub async fn announce(site: Arc<Site>) {
    let path = site.client.home().push_dir().join("lock");
    let Ok(Ok(_alone)) =
        tokio::task::spawn_blocking(move || File::create(path).and_then(|file| file.lock().map(|()| file))).await
    else {
        return;
    };
    loop {
        let _ = follow(&site).await;
        // A daemon that was stopped on purpose stays so until a device or a command wants one.
        while site.client.twin().status().await.is_ok_and(|status| !status.running) {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

async fn follow(site: &Site) -> Result<()> {
    let mut pushes = site.client.twin().pushes().await?;
    while let Some(lines) = pushes.next().await {
        for Push { device, message } in serde_json::Deserializer::from_slice(&lines?).into_iter().flatten() {
            let (key, file) = (site.push_key.clone(), site.client.home().subscription_file(&device));
            let roots = site.caller.env.get("SSL_CERT_FILE").map(str::to_owned);
            tokio::task::spawn_blocking(move || send(&key, roots.as_deref(), &file, &message));
        }
    }
    Ok(())
}

/// A message that is lost is still in the inbox.
fn send(key: &Key, roots: Option<&str>, file: &Path, message: &PushMessage) -> Option<()> {
    let Subscription { endpoint, keys } = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
    let [public, auth] = [keys.p256dh, keys.auth].map(|key| URL_SAFE_NO_PAD.decode(key.trim_end_matches('=')).ok());
    let (public, auth) = (p256::PublicKey::from_sec1_bytes(&public?).ok()?, <[u8; 16]>::try_from(auth?).ok()?);
    let body = web_push_native::encrypt(serde_json::to_vec(message).ok()?, &public, &auth.into()).ok()?;
    let request =
        segue_remote::http_agent(roots).ok()?.post(&endpoint).config().timeout_global(Some(SEND_PATIENCE)).build();
    let request = request
        .header("authorization", key.authorization(&endpoint.parse().ok()?)?)
        .header("content-encoding", "aes128gcm");
    let response = request.header("ttl", LIFE_SECONDS.to_string()).header("urgency", "high").send(body).ok()?;
    // The device has unsubscribed.
    if matches!(response.status().as_u16(), 404 | 410) {
        let _ = std::fs::remove_file(file);
    }
    response.status().is_success().then_some(())
}
