//! `_meta` and traces, from the caller through Segue to the agent and a collector.

use serde_json::{Value, json};

use crate::room::{Room, finish};
use crate::script::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

#[test]
fn meta_and_the_callers_trace_reach_the_agent_for_that_turn_only() {
    let room = Room::new();
    let mut command = room.run_command(&["--meta", r#"{"vendor": {"a": 1}}"#], json!("hi"));
    finish(command.env("TRACEPARENT", PARENT).env("TRACESTATE", "a=b").spawn().unwrap()).exits(0);
    room.run(&["-c"], json!("hi")).exits(0);
    let (trace, all) = (
        json!({"traceparent": PARENT, "tracestate": "a=b"}),
        json!({"traceparent": PARENT, "tracestate": "a=b", "vendor": {"a": 1}}),
    );
    let metas: Vec<_> = room.journal().iter().map(|frame| frame["params"]["_meta"].clone()).collect();
    assert_eq!(metas, [trace, all.clone(), all, Value::Null]);
    room.run(&["--meta", "[1]"], json!("hi")).exits(2);
}

#[test]
fn a_turn_and_its_tool_calls_are_exported_as_spans() {
    let (room, (collector, requests)) = (Room::new(), crate::http::serve(|_, _| b"{}".to_vec()));
    let script = json!([tool("t", json!({"kind": "read", "title": "Read a"})), tool("t", json!({"status": "failed"})), {"reply": {"stopReason": "refusal"}}]);
    let mut command = room.run_command(&[], script);
    command
        .env("TRACEPARENT", PARENT)
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", collector)
        .env("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    finish(command.spawn().unwrap()).exits(8);
    room.ok(&["daemon", "stop"]);
    let request = requests.try_recv().unwrap();
    let body: Value = serde_json::from_slice(&request.body).unwrap();
    let [turn, call] = &body["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array().unwrap()[..] else {
        panic!("{body}")
    };
    assert_eq!(
        (request.path.as_str(), &turn["name"], &call["name"]),
        ("/v1/traces", &json!("invoke_agent mock"), &json!("execute_tool read"))
    );
    assert_eq!(
        (&turn["traceId"], &turn["parentSpanId"], &call["parentSpanId"]),
        (&json!(TRACE), &json!("b7ad6b7169203331"), &turn["spanId"])
    );
    assert_eq!((&turn["status"]["message"], &call["status"]["message"]), (&json!("refused"), &json!("failed")));
    assert_eq!(
        room.calls("session/prompt")[0]["_meta"]["traceparent"],
        format!("00-{TRACE}-{}-01", turn["spanId"].as_str().unwrap())
    );
}
