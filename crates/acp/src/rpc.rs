use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::Fields;

pub mod code {
    pub const PARSE: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;
    pub const SIGN_IN: i64 = -32000;
    pub const NOT_FOUND: i64 = -32002;
    pub const CANCELLED: i64 = -32800;
}

/// The peer's id for a request, echoed as it came.
pub type RequestId = Value;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

impl RpcError {
    pub fn new(code: i64, message: impl std::fmt::Display) -> Self {
        Self { code, message: message.to_string(), data: Value::Null }
    }

    /// An error of any shape is still an error.
    fn lenient(raw: &RawValue) -> Self {
        let mut error: Value = serde_json::from_str(raw.get()).unwrap_or_default();
        let message = error["message"].as_str().or(error.as_str()).unwrap_or(raw.get()).to_owned();
        let data = error.get_mut("data").map(Value::take).unwrap_or_default();
        Self { code: error["code"].as_i64().unwrap_or(code::INTERNAL), message, data }
    }
}

#[derive(Debug)]
pub enum Message<'a> {
    /// `session/update`, which is nearly all of the traffic.
    Update {
        session: Option<Cow<'a, str>>,
        update: Fields<'a>,
    },
    Notification {
        method: Cow<'a, str>,
        params: Fields<'a>,
    },
    Request {
        id: RequestId,
        method: Cow<'a, str>,
        params: Fields<'a>,
    },
    Response {
        id: RequestId,
        result: Result<Value, RpcError>,
    },
    /// ACP has no batches.
    Batch,
}

/// The usual frame, read in one pass.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UpdateFrame<'a> {
    #[serde(rename = "jsonrpc")]
    _version: serde::de::IgnoredAny,
    method: &'a str,
    #[serde(borrow)]
    params: UpdateParams<'a>,
}

#[derive(Deserialize)]
struct UpdateParams<'a> {
    #[serde(rename = "sessionId")]
    session: &'a str,
    #[serde(borrow)]
    update: Fields<'a>,
}

impl<'a> Message<'a> {
    /// `None` if the text is not JSON-RPC, as a log line in JSON is not.
    pub fn parse(text: &'a str) -> Option<Self> {
        if let Ok(UpdateFrame { method: "session/update", params, .. }) = serde_json::from_str(text) {
            return Some(Self::Update { session: Some(params.session.into()), update: params.update });
        }
        if text.starts_with('[') {
            let frames: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            return Fields::of(frames.first()?)?.raw("jsonrpc").map(|_| Self::Batch);
        }
        let frame: Fields = serde_json::from_str(text).ok()?;
        let has = |name: &str| frame.0.iter().any(|(key, _)| key == name);
        let Some(method) = frame.text("method") else {
            let result = match frame.raw("error") {
                Some(error) => Err(RpcError::lenient(error)),
                None => Ok(frame.get("result").unwrap_or_default()),
            };
            let is_response = has("id") && (has("jsonrpc") || has("result") || has("error"));
            return is_response.then(|| Self::Response { id: frame.get("id").unwrap_or_default(), result });
        };
        if !has("jsonrpc") && !has("params") {
            return None;
        }
        let params = frame.raw("params").and_then(Fields::of).unwrap_or_default();
        Some(match (frame.get("id"), params.raw("update").and_then(Fields::of)) {
            (Some(id), _) => Self::Request { id, method, params },
            (None, Some(update)) if method == "session/update" => {
                Self::Update { session: params.text("sessionId"), update }
            }
            (None, _) => Self::Notification { method, params },
        })
    }
}

pub fn request(id: impl Into<RequestId>, method: &str, params: Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{},"method":{},"params":{params}}}"#, id.into(), json!(method))
}

pub fn notification(method: &str, params: Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":{},"params":{params}}}"#, json!(method))
}

pub fn result(id: &RequestId, result: Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
}

pub fn error(id: &RequestId, error: &RpcError) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{}}}"#, json!(error))
}
