//! An address, and the credentials that may be sent to it.

use std::net::IpAddr;

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use ureq::http::{HeaderValue, Uri};

pub struct Endpoint {
    pub websocket_only: bool,
    pub encrypted: bool,
    /// Without the brackets of an IPv6 address.
    pub host: String,
    pub port: u16,
    pub authorization: Option<HeaderValue>,
    /// What follows `://`, less the user and password.
    location: String,
}

impl Endpoint {
    /// A user and password in the URL become basic authentication, unless there is a token.
    pub fn parse(url: &str, token: Option<&str>) -> Result<Self, String> {
        let uri: Uri = url.parse().map_err(|_| "the address is not a valid URL")?;
        let (websocket_only, encrypted) = match uri.scheme_str().map(str::to_ascii_lowercase).as_deref() {
            Some("ws") => (true, false),
            Some("wss") => (true, true),
            Some("http") => (false, false),
            Some("https") => (false, true),
            _ => return Err("the URL must start with ws://, wss://, http:// or https://".into()),
        };
        let authority = uri.authority().map_or("", |authority| authority.as_str());
        let (userinfo, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let host = uri.host().filter(|host| !host.is_empty()).ok_or("the URL has no host")?;
        let port = match address.strip_prefix(host) {
            Some("") => Some(if encrypted { 443 } else { 80 }),
            _ => uri.port_u16(),
        };
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        let endpoint = Self {
            websocket_only,
            encrypted,
            host: host.trim_matches(['[', ']']).to_owned(),
            port: port.ok_or("the URL has an invalid port")?,
            authorization: authorization(token, userinfo)?,
            location: format!("{address}{}{query}", uri.path()),
        };
        if endpoint.authorization.is_some() && !encrypted && !endpoint.is_loopback() {
            let secret = if token.is_some() { "token" } else { "password" };
            let safe = if websocket_only { "wss" } else { "https" };
            return Err(format!("the {secret} would cross the network unencrypted; use {safe}://"));
        }
        Ok(endpoint)
    }

    pub fn http_url(&self) -> String {
        format!("{}://{}", if self.encrypted { "https" } else { "http" }, self.location)
    }

    pub fn websocket_url(&self) -> String {
        format!("{}://{}", if self.encrypted { "wss" } else { "ws" }, self.location)
    }

    pub fn is_loopback(&self) -> bool {
        self.host.eq_ignore_ascii_case("localhost")
            || self.host.parse().is_ok_and(|address: IpAddr| address.to_canonical().is_loopback())
    }
}

fn authorization(token: Option<&str>, userinfo: &str) -> Result<Option<HeaderValue>, &'static str> {
    let text = match token {
        // One that was read from a file often ends in a newline.
        Some(token) => format!("Bearer {}", token.trim()),
        None if userinfo.is_empty() => return Ok(None),
        None => {
            let (user, password) = userinfo.split_once(':').unwrap_or((userinfo, ""));
            let pair: Vec<u8> = percent_decode_str(&format!("{user}:{password}")).collect();
            format!("Basic {}", BASE64_STANDARD.encode(pair))
        }
    };
    let value = HeaderValue::from_str(&text).ok().filter(|_| text.is_ascii());
    let mut value = value.ok_or("the token has characters that an HTTP header cannot carry")?;
    value.set_sensitive(true);
    Ok(Some(value))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::check_url;

    #[test]
    fn a_token_needs_encryption_or_loopback() {
        for url in ["wss://a.example/acp", "HTTPS://a.example", "ws://localhost:1", "http://127.0.0.2", "ws://[::1]:1"]
        {
            assert_eq!(check_url(url, true), Ok(()), "{url}");
        }
        for url in ["ws://a.example/acp", "http://192.0.2.1", "http://localhost.example", "ws://127.0.0.1.example"] {
            assert_eq!(check_url(url, false), Ok(()), "{url}");
            assert!(check_url(url, true).unwrap_err().contains("unencrypted"), "{url}");
        }
        assert!(check_url("ws://localhost:80@a.example", true).is_err());
    }

    #[test]
    fn refusals_repeat_no_secret() {
        let urls = ["", "a.example/acp", "ftp://secret@a.example", "ws://:1?secret", "ws://a.example:99999?secret"];
        for url in urls.into_iter().chain(["http://me:secret@a.example", "ws://a.example/?secret secret"]) {
            assert!(!check_url(url, false).unwrap_err().contains("secret"), "{url}");
        }
        for token in ["secret\r\nHost: b", "secret\u{e9}"] {
            assert!(!Endpoint::parse("wss://a.example", Some(token)).err().unwrap().contains("secret"));
        }
    }

    #[test]
    fn a_password_moves_from_the_url_to_a_header() {
        let endpoint = Endpoint::parse("https://me:p%40ss@[::1]:8443?a=b#c", None).unwrap();
        assert_eq!(endpoint.websocket_url(), "wss://[::1]:8443/?a=b");
        assert_eq!((endpoint.host.as_str(), endpoint.port), ("::1", 8443));
        assert_eq!(endpoint.authorization.unwrap(), "Basic bWU6cEBzcw==");
    }
}
