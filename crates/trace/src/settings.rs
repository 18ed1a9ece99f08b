//! OpenTelemetry's standard variables.
//!
//! A message names a variable and never quotes it, since a secret may have been put in the wrong one.

use std::collections::BTreeMap;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};

use crate::Collector;
use crate::otlp::Encoding;

const DEFAULT_TIMEOUT_MS: u64 = 10_000;
/// Stands for no limit, which a timeout of zero asks for.
const LONGEST_TIMEOUT_MS: u64 = i32::MAX as u64;

struct Variables<'a>(&'a BTreeMap<String, String>);

struct Setting<'a> {
    name: String,
    value: &'a str,
}

pub fn read(env: &BTreeMap<String, String>) -> Result<Option<Collector>, String> {
    let env = Variables(env);
    let Some(endpoint) = env.exporter("ENDPOINT").next() else { return Ok(None) };
    if !env.wants_spans()? {
        return Ok(None);
    }
    let (encoding, endpoint) = (env.encoding()?, url(&endpoint)?);
    let mut tls_files =
        ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"].into_iter().flat_map(|key| env.exporter(key));
    if let Some(file) = tls_files.next().filter(|_| endpoint.scheme_str() == Some("https")) {
        return Err(format!("{} is not supported: only public certificate authorities are used", file.name));
    }
    Ok(Some(Collector {
        endpoint,
        encoding,
        headers: env.headers()?,
        timeout: env.timeout(),
        resource: env.resource(),
    }))
}

impl<'a> Variables<'a> {
    /// An empty variable counts as unset.
    fn get(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn is(&self, name: &str, word: &str) -> bool {
        self.get(name).is_some_and(|value| value.eq_ignore_ascii_case(word))
    }

    /// The setting for traces, then the one for every signal.
    fn exporter(&self, key: &str) -> impl Iterator<Item = Setting<'a>> {
        let names = ["TRACES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{key}"));
        names.into_iter().filter_map(|name| Some(Setting { value: self.get(&name)?, name }))
    }

    fn wants_spans(&self) -> Result<bool, String> {
        let exporters = self.get("OTEL_TRACES_EXPORTER").unwrap_or("otlp");
        let lists = |wanted| exporters.split(',').any(|exporter| exporter.trim().eq_ignore_ascii_case(wanted));
        if self.is("OTEL_SDK_DISABLED", "true") || self.is("OTEL_TRACES_SAMPLER", "always_off") || lists("none") {
            Ok(false)
        } else if lists("otlp") {
            Ok(true)
        } else {
            Err("OTEL_TRACES_EXPORTER must be otlp or none".to_owned())
        }
    }

    fn encoding(&self) -> Result<Encoding, String> {
        let Some(Setting { name, value }) = self.exporter("PROTOCOL").next() else { return Ok(Encoding::Protobuf) };
        match value.to_ascii_lowercase().as_str() {
            "http/protobuf" => Ok(Encoding::Protobuf),
            "http/json" => Ok(Encoding::Json),
            "grpc" => {
                Err(format!("{name} asks for grpc, which is not supported; use http/protobuf, usually on port 4318"))
            }
            _ => Err(format!("{name} must be http/protobuf or http/json")),
        }
    }

    fn headers(&self) -> Result<HeaderMap, String> {
        let Some(Setting { name, value }) = self.exporter("HEADERS").next() else { return Ok(HeaderMap::new()) };
        let mut headers = HeaderMap::new();
        for (index, pair) in pairs(value).enumerate() {
            let mut add = |(key, value): (String, String)| {
                headers.try_append(HeaderName::try_from(key).ok()?, HeaderValue::try_from(value).ok()?).ok()
            };
            pair.and_then(&mut add).ok_or_else(|| format!("item {} of {name} is not a valid name=value", index + 1))?;
        }
        Ok(headers)
    }

    /// The specification has a number that cannot be read count as unset.
    fn timeout(&self) -> Duration {
        Duration::from_millis(match self.exporter("TIMEOUT").find_map(|setting| setting.value.parse().ok()) {
            None => DEFAULT_TIMEOUT_MS,
            Some(0) => LONGEST_TIMEOUT_MS,
            Some(milliseconds) => LONGEST_TIMEOUT_MS.min(milliseconds),
        })
    }

    /// A list with a mistake in it is dropped whole, and the spans are still sent.
    fn resource(&self) -> BTreeMap<String, String> {
        let listed: Option<BTreeMap<_, _>> = pairs(self.get("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default()).collect();
        let mut resource = listed.unwrap_or_default();
        let service = resource.entry("service.name".to_owned()).or_insert_with(|| "segue".to_owned());
        if let Some(name) = self.get("OTEL_SERVICE_NAME") {
            name.clone_into(service);
        }
        resource
    }
}

/// The endpoint for traces is used as it is. The one for every signal is a base.
fn url(Setting { name, value }: &Setting) -> Result<Uri, String> {
    let (base, query) = value.split_at(value.find(['?', '#']).unwrap_or(value.len()));
    let below_base = || format!("{}/v1/traces{query}", base.trim_end_matches('/')).parse().ok();
    let usable = |uri: &Uri| {
        let after_user =
            uri.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default();
        // A port that is no number would otherwise be taken for the scheme's own.
        let port_is_read = uri.port().is_some() || uri.host() == Some(after_user.trim_end_matches(':'));
        matches!(uri.scheme_str(), Some("http" | "https")) && uri.host() != Some("") && port_is_read
    };
    let given = value.parse().ok().filter(usable);
    let uri = if name.contains("TRACES") { given } else { given.and_then(|_| below_base()) };
    uri.ok_or_else(|| format!("{name} is not an http or https URL"))
}

/// The items of `key=value,key=value`, percent-decoded. `None` stands for a malformed one.
fn pairs(list: &str) -> impl Iterator<Item = Option<(String, String)>> {
    let decode = |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
    list.split(',').filter(|item| !item.trim().is_empty()).map(move |item| {
        let (key, value) = item.split_once('=').filter(|(key, _)| !key.trim().is_empty())?;
        Some((decode(key)?, decode(value)?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One variable a line, with `~` for `OTEL_EXPORTER_OTLP_`. An endpoint is there unless the text replaces it.
    fn settings(text: &str) -> Result<Option<Collector>, String> {
        let text = format!("~ENDPOINT=http://localhost:1\n{text}").replace('~', "OTEL_EXPORTER_OTLP_");
        read(
            &text
                .lines()
                .flat_map(|line| line.split_once('='))
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    }

    fn collector(text: &str) -> Collector {
        settings(text).unwrap().unwrap()
    }

    #[test]
    fn tracing_is_off_without_an_endpoint_or_when_switched_off() {
        assert!(read(&BTreeMap::new()).unwrap().is_none());
        let off =
            ["~ENDPOINT=", "OTEL_SDK_DISABLED=True", "OTEL_TRACES_EXPORTER=none", "OTEL_TRACES_SAMPLER=always_off"];
        for text in off {
            assert!(settings(&format!("~PROTOCOL=grpc\n{text}")).unwrap().is_none(), "{text}");
        }
        for text in ["OTEL_SDK_DISABLED=1", "OTEL_TRACES_EXPORTER=", "OTEL_TRACES_EXPORTER=console, OTLP"] {
            assert!(settings(text).unwrap().is_some(), "{text}");
        }
    }

    #[test]
    fn only_the_general_endpoint_gets_a_path() {
        let cases = [
            ("~TRACES_ENDPOINT=", "http://localhost:1/v1/traces"),
            ("~ENDPOINT=https://[::1]/otlp/", "https://[::1]/otlp/v1/traces"),
            ("~ENDPOINT=http://localhost/otlp?key=1", "http://localhost/otlp/v1/traces?key=1"),
            ("~TRACES_ENDPOINT=http://localhost:2", "http://localhost:2/"),
            ("~TRACES_ENDPOINT=http://localhost:2/spans/", "http://localhost:2/spans/"),
        ];
        for (text, expected) in cases {
            assert_eq!(collector(text).endpoint.to_string(), expected);
        }
    }

    #[test]
    fn a_setting_for_traces_replaces_the_general_one() {
        let found = collector("~PROTOCOL=grpc\n~TRACES_PROTOCOL=HTTP/JSON\n~HEADERS=a=1\n~TRACES_HEADERS=b=2");
        assert_eq!((found.encoding, format!("{:?}", found.headers)), (Encoding::Json, r#"{"b": "2"}"#.into()));
        let timeouts = [
            ("", 10_000),
            ("~TIMEOUT=5\n~TRACES_TIMEOUT=7", 7),
            ("~TIMEOUT=5\n~TRACES_TIMEOUT=7s", 5),
            ("~TIMEOUT=-1", 10_000),
            ("~TIMEOUT=0", LONGEST_TIMEOUT_MS),
            ("~TIMEOUT=18446744073709551615", LONGEST_TIMEOUT_MS),
        ];
        for (text, expected) in timeouts {
            assert_eq!(collector(text).timeout, Duration::from_millis(expected), "{text}");
        }
    }

    #[test]
    fn the_resource_always_names_a_service() {
        let cases = [
            ("", r#"{"service.name": "segue"}"#),
            (
                "OTEL_RESOURCE_ATTRIBUTES=service.name=ci, team = a%2Cb+c ,",
                r#"{"service.name": "ci", "team": "a,b+c"}"#,
            ),
            ("OTEL_RESOURCE_ATTRIBUTES=service.name=ci\nOTEL_SERVICE_NAME=mine", r#"{"service.name": "mine"}"#),
            ("OTEL_RESOURCE_ATTRIBUTES=team=a,oops", r#"{"service.name": "segue"}"#),
        ];
        for (text, expected) in cases {
            assert_eq!(format!("{:?}", collector(text).resource), expected);
        }
    }

    #[test]
    fn what_cannot_be_honoured_is_named_and_not_quoted() {
        let cases = [
            ("~PROTOCOL=grpc", "OTLP_PROTOCOL asks for grpc"),
            ("~TRACES_PROTOCOL=secret", "TRACES_PROTOCOL must be"),
            ("OTEL_TRACES_EXPORTER=zipkin", "must be otlp or none"),
            ("~ENDPOINT=secret:4318", "ENDPOINT is not an http or https URL"),
            ("~ENDPOINT=http://localhost:99999", "ENDPOINT is not an http or https URL"),
            ("~ENDPOINT=http://", "ENDPOINT is not an http or https URL"),
            ("~HEADERS=a=1,Bearer secret", "item 2 of OTEL_EXPORTER_OTLP_HEADERS"),
            ("~HEADERS=Authorization: secret==", "item 1 of"),
            ("~HEADERS=a=secret%0D%0Ab: 1", "item 1 of"),
            ("~ENDPOINT=https://localhost\n~CLIENT_KEY=secret", "CLIENT_KEY is not supported"),
        ];
        for (text, expected) in cases {
            let error = settings(text).unwrap_err();
            assert!(error.contains(expected) && !error.contains("secret"), "{error}");
        }
    }
}
