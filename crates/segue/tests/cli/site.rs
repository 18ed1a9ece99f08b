//! A listener in a room, and requests to it as a device makes them.

use std::io::{BufRead, BufReader};

use rustix::process::Signal;
use serde_json::{Value, json};
use ureq::http::{Request, Response};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::room::{Room, Running};

pub struct Site {
    pub url: String,
    listener: Option<Running>,
    http: ureq::Agent,
}

#[derive(Clone, Copy)]
pub struct Device<'a> {
    pub site: &'a Site,
    pub token: &'a str,
}

pub struct Reply {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub bytes: Vec<u8>,
}

impl Room {
    #[allow(deprecated, reason = "ring is the provider that Segue uses")]
    pub fn serve(&self, flags: &[&str]) -> Site {
        let place: &[&str] = if flags.contains(&"--listen") { &[] } else { &["--listen", "0"] };
        let mut listener = Running::new(self.command(&[&["serve"], place, flags].concat()));
        let url = listener.until("http").seen().trim().to_owned();
        let own = Certificate::from_pem(self.read("home/data/tls.pem").as_bytes()).ok();
        let tls = TlsConfig::builder().root_certs(RootCerts::from(own));
        let tls = tls.unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into()).build();
        let http = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).tls_config(tls).build().into();
        Site { url, listener: Some(listener), http }
    }

    pub fn token(&self, args: &[&str]) -> String {
        self.ok(&[&["devices", "add"], args].concat()).trim().to_owned()
    }
}

impl Site {
    pub fn device<'a>(&'a self, token: &'a str) -> Device<'a> {
        Device { site: self, token }
    }

    /// It is a `POST` if it has a body.
    pub fn open(&self, path: &str, headers: &[(&str, &str)], body: Option<String>) -> Response<ureq::Body> {
        let request = Request::builder().uri(format!("{}{path}", self.url));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        match body {
            Some(body) => self.http.run(request.method("POST").body(body).unwrap()),
            None => self.http.run(request.body(()).unwrap()),
        }
        .unwrap()
    }

    pub fn call(&self, path: &str, headers: &[(&str, &str)], body: Option<String>) -> Reply {
        let (head, body) = self.open(path, headers, body).into_parts();
        Reply {
            status: head.status.as_u16(),
            headers: head.headers,
            bytes: body.into_with_config().read_to_vec().unwrap(),
        }
    }

    pub fn pair(&self, code: &str) -> Reply {
        self.call("/api/pair", &[], Some(json!({"code": code, "name": "phone"}).to_string()))
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let listener = self.listener.take().unwrap();
        listener.signal(Signal::TERM);
        listener.finish();
    }
}

impl Device<'_> {
    pub fn send(self, path: &str, body: Option<Value>) -> Reply {
        self.site.call(path, &[("authorization", &format!("Bearer {}", self.token))], body.map(|body| body.to_string()))
    }

    pub fn get(self, path: &str) -> Reply {
        self.send(path, None)
    }

    pub fn command(self, mut command: Value) -> Reply {
        command["id"] = fastrand::u64(..).to_string().into();
        self.send("/api/commands", Some(command))
    }

    /// Returns the thread's id.
    pub fn prompt(self, script: Value, mut fields: Value) -> String {
        (fields["type"], fields["content"]) = ("prompt".into(), json!([{"type": "text", "text": script.to_string()}]));
        self.command(fields).ok()["thread"].as_str().unwrap().to_owned()
    }

    pub fn lines(self, path: &str) -> impl Iterator<Item = Value> + use<> {
        let response = self.site.open(path, &[("authorization", &format!("Bearer {}", self.token))], None);
        assert_eq!(response.status(), 200);
        let lines = BufReader::new(response.into_body().into_reader()).lines();
        lines.map_while(Result::ok).map(|line| serde_json::from_str(&line).unwrap())
    }
}

impl Reply {
    #[track_caller]
    fn json(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", String::from_utf8_lossy(&self.bytes));
        serde_json::from_slice(&self.bytes).unwrap()
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        self.json(200)
    }

    #[track_caller]
    pub fn refused(self, status: u16, why: &str) {
        crate::room::assert_has(self.json(status)["error"]["message"].as_str().unwrap(), why);
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}
