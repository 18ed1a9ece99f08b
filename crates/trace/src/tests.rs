//! Exports to a collector on loopback, read back with OpenTelemetry's own types.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, ArrayValue, InstrumentationScope, KeyValue, KeyValueList};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as official;
use prost::Message;
use serde_json::json;

use crate::{Collector, Span};

const TRACE: u128 = 0x0102_0304_0506_0708_090a_0b0c_0d0e_0f10;

struct Received {
    head: String,
    body: Vec<u8>,
}

fn reply(status: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

/// A collector that gives these replies in turn. An empty one hangs up, and after the last it says nothing.
fn collector(replies: Vec<Vec<u8>>, settings: &[(&str, &str)]) -> (Collector, Receiver<Received>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let (sender, received) = channel();
    std::thread::spawn(move || {
        let mut replies = replies.into_iter();
        for stream in listener.incoming() {
            let (mut stream, mut head) = (BufReader::new(stream.unwrap()), String::new());
            while stream.read_line(&mut head).unwrap() > 2 {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
            let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
            stream.read_exact(&mut body).unwrap();
            let _ = sender.send(Received { head, body });
            let _ = match replies.next() {
                Some(reply) => stream.get_mut().write_all(&reply),
                None => stream.read_to_end(&mut vec![]).map(drop),
            };
        }
    });
    let usual = [("ENDPOINT", endpoint.as_str()), ("HEADERS", "Authorization=Bearer%20secret==, x-team = a")];
    let settings = usual.iter().chain(settings);
    let env: BTreeMap<_, _> =
        settings.map(|(key, value)| (format!("OTEL_EXPORTER_OTLP_{key}"), (*value).into())).collect();
    (Collector::from_env(&env).unwrap().unwrap(), received)
}

fn spans() -> [Span; 2] {
    let attributes = vec![
        ("text", json!("é\n")),
        ("absent", json!(null)),
        ("no", json!(false)),
        ("zero", json!(0)),
        ("huge", json!(u64::MAX)),
        ("cost", json!(0.25)),
        ("list", json!([-1, ""])),
        ("map", json!({"yes": true})),
    ];
    let turn = Span { name: "turn".into(), id: 1, parent: None, start_ms: 1000, end_ms: 3000, error: None, attributes };
    let error = Some("denied".into());
    let call =
        Span { name: "call".into(), id: 0xff02, parent: Some(1), start_ms: 2000, end_ms: 0, error, attributes: vec![] };
    [turn, call]
}

fn expected() -> ExportTraceServiceRequest {
    let any = |value| AnyValue { value: Some(value) };
    let pair = |key: &str, value| KeyValue { key: key.into(), value: Some(any(value)), ..Default::default() };
    let text = |text: &str| Value::StringValue(text.into());
    let common = official::Span {
        trace_id: (1..=16).collect(),
        kind: official::span::SpanKind::Internal.into(),
        ..Default::default()
    };
    let turn = official::Span {
        name: "turn".into(),
        span_id: vec![0, 0, 0, 0, 0, 0, 0, 1],
        start_time_unix_nano: 1_000_000_000,
        end_time_unix_nano: 3_000_000_000,
        attributes: vec![
            pair("text", text("é\n")),
            pair("no", Value::BoolValue(false)),
            pair("zero", Value::IntValue(0)),
            pair("huge", text("18446744073709551615")),
            pair("cost", Value::DoubleValue(0.25)),
            pair("list", Value::ArrayValue(ArrayValue { values: vec![any(Value::IntValue(-1)), any(text(""))] })),
            pair("map", Value::KvlistValue(KeyValueList { values: vec![pair("yes", Value::BoolValue(true))] })),
        ],
        ..common.clone()
    };
    let call = official::Span {
        name: "call".into(),
        span_id: vec![0, 0, 0, 0, 0, 0, 0xff, 2],
        parent_span_id: turn.span_id.clone(),
        start_time_unix_nano: 2_000_000_000,
        end_time_unix_nano: 2_000_000_000,
        status: Some(official::Status { message: "denied".into(), code: official::status::StatusCode::Error.into() }),
        ..common
    };
    let scope =
        InstrumentationScope { name: "segue".into(), version: env!("CARGO_PKG_VERSION").into(), ..Default::default() };
    let spans = official::ResourceSpans {
        resource: Some(Resource { attributes: vec![pair("service.name", text("segue"))], ..Default::default() }),
        scope_spans: vec![official::ScopeSpans { scope: Some(scope), spans: vec![turn, call], ..Default::default() }],
        ..Default::default()
    };
    ExportTraceServiceRequest { resource_spans: vec![spans] }
}

/// The outcome of an export, and how many requests it took.
fn export(replies: Vec<Vec<u8>>, settings: &[(&str, &str)]) -> (Result<(), String>, usize) {
    let (collector, received) = collector(replies, settings);
    let outcome = collector.export(TRACE, &spans());
    assert!(!format!("{collector:?} {outcome:?}").contains("secret"), "{outcome:?}");
    (outcome.map_err(|error| error.split_once(": ").unwrap().1.to_owned()), received.try_iter().count())
}

#[test]
fn protobuf_is_the_default() {
    let (collector, received) = collector(vec![reply("200 OK", b"")], &[]);
    collector.export(TRACE, &[]).unwrap();
    collector.export(TRACE, &spans()).unwrap();
    let Received { head, body } = received.recv().unwrap();
    let lines = ["POST /v1/traces HTTP/1.1", "content-type: application/x-protobuf", "authorization: Bearer secret=="];
    for expected in lines.into_iter().chain(["x-team: a"]) {
        assert!(head.lines().any(|line| line == expected), "{head}");
    }
    assert_eq!(ExportTraceServiceRequest::decode(body.as_slice()).unwrap(), expected());
}

#[test]
fn json_says_the_same() {
    let (collector, received) = collector(vec![reply("200 OK", b"{}")], &[("PROTOCOL", "http/json")]);
    collector.export(TRACE, &spans()).unwrap();
    let Received { head, body } = received.recv().unwrap();
    assert!(head.contains("content-type: application/json\r\n"), "{head}");
    assert_eq!(serde_json::from_slice::<ExportTraceServiceRequest>(&body).unwrap(), expected());
}

#[test]
fn only_a_passing_failure_is_retried() {
    let (ok, busy) = (reply("200 OK", b""), reply("503 Busy", b""));
    assert_eq!(export(vec![busy.clone(), vec![], ok.clone()], &[]), (Ok(()), 3));
    assert_eq!(export(vec![busy; 5], &[]), (Err("it answered 503 Service Unavailable".into()), 4));
    let lasting = [
        (reply("401 secret", b"secret"), "it answered 401 Unauthorized"),
        (reply("429 Later\r\nRetry-After: 18446744073709551615", b""), "it answered 429 Too Many Requests"),
        (reply("307 Moved\r\nLocation: /elsewhere", b""), "it answered 307 Temporary Redirect"),
        (b"secret\r\n\r\n".to_vec(), "the exchange was not valid HTTP/1.1; check the port and the headers"),
    ];
    for (first, expected) in lasting {
        assert_eq!(export(vec![first, ok.clone()], &[]), (Err(expected.into()), 1));
    }
}

#[test]
fn rejected_spans_are_reported() {
    let partial_success = Some(ExportTracePartialSuccess { rejected_spans: 2, error_message: "secret".into() });
    let cases = [
        ("http/protobuf", ExportTraceServiceResponse { partial_success }.encode_to_vec()),
        ("http/json", br#"{"partialSuccess": {"rejectedSpans": "2"}}"#.to_vec()),
    ];
    for (protocol, body) in cases {
        let outcome = export(vec![reply("200 OK", &body)], &[("PROTOCOL", protocol)]);
        assert_eq!(outcome, (Err("it rejected 2 of them".into()), 1));
    }
}

#[test]
fn a_silent_collector_runs_into_the_timeout() {
    assert_eq!(export(vec![], &[("TIMEOUT", "100")]).0, Err("it did not answer within 100ms".into()));
}

#[test]
fn an_https_endpoint_is_greeted_with_tls() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let env = [("OTEL_EXPORTER_OTLP_ENDPOINT".into(), format!("https://{}", listener.local_addr().unwrap()))];
    let collector = Collector::from_env(&env.into()).unwrap().unwrap();
    let client = std::thread::spawn(move || collector.export(TRACE, &spans()));
    for stream in listener.incoming().take(4) {
        let mut record = [0; 2];
        stream.unwrap().read_exact(&mut record).unwrap();
        assert_eq!(record, *b"\x16\x03");
    }
    assert!(client.join().unwrap().unwrap_err().starts_with("cannot send spans to https://"));
}
