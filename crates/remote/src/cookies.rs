//! Load balancers keep a client with one server by a cookie. Every request goes to the one URL that set it, so
//! domains and paths need no matching.

use std::collections::BTreeMap;
use std::time::SystemTime;

use ureq::http::header::SET_COOKIE;
use ureq::http::{HeaderMap, HeaderValue};

const MAX_COOKIES: usize = 64;

#[derive(Default)]
pub struct Cookies(BTreeMap<String, String>);

impl Cookies {
    pub fn keep(&mut self, response: &HeaderMap) {
        for cookie in response.get_all(SET_COOKIE).iter().filter_map(|cookie| cookie.to_str().ok()) {
            let (pair, attributes) = cookie.split_once(';').unwrap_or((cookie, ""));
            let Some((name, value)) = pair.split_once('=') else { continue };
            self.0.remove(name.trim());
            if !has_expired(attributes) && self.0.len() < MAX_COOKIES {
                self.0.insert(name.trim().to_owned(), value.trim().to_owned());
            }
        }
    }

    pub fn header(&self) -> Option<HeaderValue> {
        let pairs: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        pairs.join("; ").parse().ok().filter(|_| !pairs.is_empty())
    }
}

fn has_expired(attributes: &str) -> bool {
    let attribute = |wanted: &str| {
        let mut pairs = attributes.split(';').filter_map(|attribute| attribute.split_once('='));
        pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted)).map(|(_, value)| value.trim())
    };
    if let Some(seconds) = attribute("max-age").and_then(|seconds| seconds.parse::<i64>().ok()) {
        return seconds <= 0;
    }
    let date = attribute("expires").and_then(|date| httpdate::parse_http_date(&date.replace('-', " ")).ok());
    date.is_some_and(|date| date <= SystemTime::now())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cookies_are_replaced_and_withdrawn() {
        let mut cookies = Cookies::default();
        assert_eq!(cookies.header(), None);
        let set = ["a=1; Path=/", "b=2", "c=3", "d=4", "junk", "a=x=y; Max-Age=60", "b=; max-age=0"];
        let set = set.into_iter().chain(["c=; Expires=Thu, 01-Jan-1970 00:00:00 GMT"]);
        cookies.keep(&set.map(|cookie| (SET_COOKIE, HeaderValue::from_static(cookie))).collect());
        assert_eq!(cookies.header().unwrap(), "a=x=y; d=4");
    }
}
