//! A turn and its tool calls as OpenTelemetry spans, made from the log once the turn has ended.

use std::collections::HashMap;
use std::sync::Arc;

use segue_model::{Actor, Environment, Event, Header, Outcome, Record, Result, Topic, head};
use segue_trace::{Collector, Parent, Span};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Hub;

const MAX_SPANS: usize = 10_000;
const TITLE_BYTES: usize = 200;

/// A turn's place in a trace.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Trace {
    own: Parent,
    parent: Option<u64>,
}

/// Puts the caller's trace context into `meta`. If there is a collector, the turn becomes a span between the two.
pub fn begin(env: &Environment, meta: &mut Map<String, Value>) -> Result<Option<Trace>, String> {
    let given = meta.get("traceparent").and_then(Value::as_str).or(env.get("TRACEPARENT"));
    let parent = given.and_then(|text| text.trim().parse::<Parent>().ok());
    for key in segue_agents::TRACE_KEYS.iter().filter(|key| parent.is_some() || **key == "baggage") {
        if let Some(value) = env.get(&key.to_uppercase()) {
            meta.entry(*key).or_insert(value.trim().into());
        }
    }
    if Collector::from_env(&env.0)?.is_none() || parent.as_ref().is_some_and(|parent| !parent.sampled) {
        return Ok(None);
    }
    let own = Parent {
        trace_id: parent.as_ref().map_or_else(|| fastrand::u128(1..), |parent| parent.trace_id),
        span_id: fastrand::u64(1..),
        sampled: true,
    };
    meta.insert("traceparent".into(), own.to_string().into());
    Ok(Some(Trace { own, parent: parent.map(|parent| parent.span_id) }))
}

/// Sends a finished turn's spans in the background. The turn waits for no collector.
pub fn export(hub: &Arc<Hub>, thread: String, turn: u32, trace: Trace, env: Environment) {
    let (hub, errand) = (hub.clone(), hub.errand());
    tokio::task::spawn_blocking(move || {
        let _errand = errand;
        let (Ok(Some(collector)), Ok(spans)) = (Collector::from_env(&env.0), spans(&hub, &thread, turn, &trace, &env))
        else {
            return;
        };
        if let Err(why) = collector.export(trace.own.trace_id, &spans)
            && hub.store.thread(&thread).is_ok_and(|found| found.is_some())
        {
            let text = format!("The trace of turn {turn} was not exported: {why}");
            let _ = hub.record(&thread, Actor::Segue, Event::Note { topic: Topic::Other, text }, None);
        }
    });
}

fn spans(hub: &Hub, thread: &str, turn: u32, trace: &Trace, env: &Environment) -> Result<Vec<Span>> {
    let span = |id, parent, time| Span {
        name: String::new(),
        id,
        parent,
        start_ms: time,
        end_ms: time,
        error: None,
        attributes: vec![],
    };
    let (mut own, mut calls) = (span(trace.own.span_id, trace.parent, 0), HashMap::<String, Span>::new());
    let place = hub.turn(thread, turn)?;
    let mut cursor = place.first;
    while let Some(page) = hub.store.read(&[thread.to_owned()], cursor)?.filter(|_| Some(cursor) < place.last) {
        cursor = page.last;
        let matters = |line: &&[u8]| {
            Header::peek(line).is_some_and(|header| header.turn == Some(turn) && !header.kind.ends_with("_chunk"))
        };
        for Record { time, event, .. } in
            page.lines.split(|byte| *byte == b'\n').filter(matters).filter_map(|line| serde_json::from_slice(line).ok())
        {
            match event {
                Event::TurnStarted { settings } => {
                    (own.name, own.start_ms) = (format!("invoke_agent {}", settings.agent), time);
                    own.attributes = vec![
                        ("gen_ai.operation.name", "invoke_agent".into()),
                        ("gen_ai.agent.name", settings.agent.into()),
                        ("gen_ai.conversation.id", thread.into()),
                        ("segue.turn", turn.into()),
                    ];
                }
                Event::Configured { model: Some(model), .. } => set(&mut own, "gen_ai.request.model", model.into()),
                Event::TurnEnded(ending) => {
                    (own.end_ms, own.error) =
                        (time, (ending.outcome != Outcome::Done).then(|| ending.outcome.to_string()));
                    set(&mut own, "segue.outcome", ending.outcome.to_string().into());
                    if let Some(usage) = ending.usage {
                        set(&mut own, "gen_ai.usage.input_tokens", usage.input_tokens.into());
                        set(&mut own, "gen_ai.usage.output_tokens", usage.output_tokens.into());
                    }
                }
                Event::ToolCallUpdate(fields) => {
                    let text = |name| fields.get(name).and_then(Value::as_str);
                    let Some(id) = text("toolCallId").filter(|id| calls.len() < MAX_SPANS || calls.contains_key(*id))
                    else {
                        continue;
                    };
                    let call = calls.entry(id.into()).or_insert_with(|| Span {
                        name: "execute_tool".into(),
                        ..span(fastrand::u64(1..), Some(own.id), time)
                    });
                    call.end_ms = time;
                    set(call, "gen_ai.operation.name", "execute_tool".into());
                    set(call, "gen_ai.tool.call.id", id.into());
                    if let Some(kind) = text("kind") {
                        call.name = format!("execute_tool {}", head(kind, TITLE_BYTES));
                    }
                    if let Some(title) = text("title") {
                        set(
                            call,
                            "segue.tool.title",
                            head(&segue_agents::mask(head(title, 2 * TITLE_BYTES), env), TITLE_BYTES).into(),
                        );
                    }
                    call.error =
                        text("status").map_or(call.error.take(), |status| (status == "failed").then(|| status.into()));
                }
                _ => {}
            }
        }
    }
    Ok([own].into_iter().chain(calls.into_values()).collect())
}

fn set(span: &mut Span, name: &'static str, value: Value) {
    span.attributes.retain(|(known, _)| *known != name);
    span.attributes.push((name, value));
}
