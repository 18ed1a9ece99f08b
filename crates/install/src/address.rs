//! A URL that code may be taken from.

use std::fmt;
use std::net::IpAddr;

use ureq::http::Uri;

/// Always https, or http to this machine.
#[derive(Debug, Clone)]
pub struct Address(Uri);

impl Address {
    pub fn parse(text: &str) -> Result<Self, String> {
        let uri = text.parse::<Uri>().ok().filter(|uri| uri.host().is_some_and(|host| !host.is_empty()));
        let address = Self(uri.filter(|uri| uri.scheme().is_some()).ok_or_else(|| format!("{text:?} is not a URL"))?);
        match address.scheme() {
            "https" => Ok(address),
            "http" if address.is_loopback() => Ok(address),
            _ => Err(format!("{address} is refused: only https is used, or plain http to this machine")),
        }
    }

    /// Where a redirect from here leads.
    pub fn follow(&self, location: &str) -> Result<Self, String> {
        let (scheme, authority) = (self.scheme(), self.0.authority().map_or("", |authority| authority.as_str()));
        let folder = self.0.path().rsplit_once('/').unwrap_or_default().0;
        let next = Self::parse(&match location {
            _ if location.split(['/', '?', '#']).next().is_some_and(|first| first.contains(':')) => location.to_owned(),
            _ if location.starts_with("//") => format!("{scheme}:{location}"),
            _ if location.starts_with('/') => format!("{scheme}://{authority}{location}"),
            _ if location.starts_with('?') => format!("{scheme}://{authority}{}{location}", self.0.path()),
            _ => format!("{scheme}://{authority}{folder}/{location}"),
        })?;
        if scheme == "https" && next.scheme() != "https" {
            return Err(format!("it redirects from https to {next}"));
        }
        Ok(next)
    }

    pub fn uri(&self) -> &Uri {
        &self.0
    }

    pub fn is_loopback(&self) -> bool {
        let host = self.0.host().unwrap_or_default().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    fn scheme(&self) -> &str {
        self.0.scheme_str().unwrap_or_default()
    }
}

/// Leaves out the user, the password and the query, which may be secret or may disguise the host.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let port = self.0.port().map(|port| format!(":{port}")).unwrap_or_default();
        write!(f, "{}://{}{port}{}", self.scheme(), self.0.host().unwrap_or_default(), self.0.path())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_for_loopback_only() {
        for url in ["https://a.invalid/x", "http://localhost:1/x", "http://127.0.0.1/x", "http://[::1]:1/x"] {
            assert_eq!(Address::parse(url).unwrap().to_string(), url);
        }
        let refused =
            ["http://a.invalid", "http://localhost.a.invalid", "http://localhost@a.invalid", "ftp://localhost"];
        for url in refused.into_iter().chain(["file:///x", "localhost", "/x", ""]) {
            assert!(Address::parse(url).is_err(), "{url}");
        }
        assert_eq!(Address::parse("https://me:secret@a.invalid/x?key").unwrap().to_string(), "https://a.invalid/x");
    }

    #[test]
    fn a_redirect_is_held_to_the_same_rule() {
        let follow = |from, to| Address::parse(from).unwrap().follow(to).map(|next| next.uri().to_string());
        let cases = [
            ("https://b.invalid/z", "https://b.invalid/z"),
            ("//b.invalid/z", "https://b.invalid/z"),
            ("/z?from=https://b.invalid", "https://a.invalid/z?from=https://b.invalid"),
            ("z", "https://a.invalid/x/z"),
            ("?z", "https://a.invalid/x/y?z"),
        ];
        for (location, expected) in cases {
            assert_eq!(follow("https://a.invalid/x/y", location).unwrap(), expected);
        }
        assert!(follow("http://localhost/x", "http://a.invalid/").is_err());
        assert!(follow("http://localhost/x", "//a.invalid/").is_err());
        assert!(follow("https://a.invalid/x", "http://localhost/").is_err());
    }
}
