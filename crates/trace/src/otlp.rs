//! The few OTLP messages that are needed. Each is declared once for both encodings.
//!
//! OTLP's JSON has ids in hexadecimal, enums as numbers, and 64-bit integers as strings.

use std::collections::BTreeMap;

use prost::{Message, Oneof};
use serde::{Serialize, Serializer};
use serde_json::Value as Json;

const SPAN_KIND_INTERNAL: i32 = 1;
const STATUS_CODE_ERROR: i32 = 2;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Encoding {
    Protobuf,
    Json,
}

impl Encoding {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Protobuf => "application/x-protobuf",
            Self::Json => "application/json",
        }
    }

    pub fn request(
        self,
        resource: &BTreeMap<String, String>,
        trace_id: u128,
        spans: &[crate::Span],
    ) -> Result<Vec<u8>, String> {
        let attributes = resource.iter().map(|(key, value)| KeyValue::new(key, &value.as_str().into())).collect();
        let scope = Scope { name: "segue".to_owned(), version: env!("CARGO_PKG_VERSION").to_owned() };
        let spans = spans.iter().map(|span| Span::new(trace_id, span)).collect();
        let scope_spans = vec![ScopeSpans { scope: Some(scope), spans }];
        let request =
            Request { resource_spans: vec![ResourceSpans { resource: Some(Resource { attributes }), scope_spans }] };
        match self {
            Self::Protobuf => Ok(request.encode_to_vec()),
            Self::Json => serde_json::to_vec(&request).map_err(|error| error.to_string()),
        }
    }

    /// A collector can accept a request and still turn down spans in it.
    pub fn rejected_spans(self, reply: &[u8]) -> Option<i64> {
        match self {
            Self::Protobuf => Some(Reply::decode(reply).ok()?.partial_success?.rejected_spans),
            Self::Json => {
                let count = &serde_json::from_slice::<Json>(reply).ok()?["partialSuccess"]["rejectedSpans"];
                count.as_i64().or_else(|| count.as_str()?.parse().ok())
            }
        }
    }
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Request {
    #[prost(message, repeated, tag = "1")]
    resource_spans: Vec<ResourceSpans>,
}

#[derive(Message)]
struct Reply {
    #[prost(message, tag = "1")]
    partial_success: Option<PartialSuccess>,
}

#[derive(Message)]
struct PartialSuccess {
    #[prost(int64, tag = "1")]
    rejected_spans: i64,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct ResourceSpans {
    #[prost(message, tag = "1")]
    resource: Option<Resource>,
    #[prost(message, repeated, tag = "2")]
    scope_spans: Vec<ScopeSpans>,
}

#[derive(Message, Serialize)]
struct Resource {
    #[prost(message, repeated, tag = "1")]
    attributes: Vec<KeyValue>,
}

#[derive(Message, Serialize)]
struct ScopeSpans {
    #[prost(message, tag = "1")]
    scope: Option<Scope>,
    #[prost(message, repeated, tag = "2")]
    spans: Vec<Span>,
}

#[derive(Message, Serialize)]
struct Scope {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Span {
    #[prost(bytes = "vec", tag = "1")]
    #[serde(serialize_with = "hex")]
    trace_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    #[serde(serialize_with = "hex")]
    span_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    #[serde(serialize_with = "hex", skip_serializing_if = "Vec::is_empty")]
    parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    name: String,
    #[prost(int32, tag = "6")]
    kind: i32,
    #[prost(fixed64, tag = "7")]
    #[serde(serialize_with = "decimal")]
    start_time_unix_nano: u64,
    #[prost(fixed64, tag = "8")]
    #[serde(serialize_with = "decimal")]
    end_time_unix_nano: u64,
    #[prost(message, repeated, tag = "9")]
    attributes: Vec<KeyValue>,
    #[prost(message, tag = "15")]
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
}

impl Span {
    fn new(trace_id: u128, span: &crate::Span) -> Self {
        let attributes = span.attributes.iter().filter(|(_, value)| !value.is_null());
        Self {
            trace_id: trace_id.to_be_bytes().into(),
            span_id: span.id.to_be_bytes().into(),
            parent_span_id: span.parent.map(|id| id.to_be_bytes().into()).unwrap_or_default(),
            name: span.name.clone(),
            kind: SPAN_KIND_INTERNAL,
            start_time_unix_nano: span.start_ms.saturating_mul(1_000_000),
            // The clock may have been set back in between.
            end_time_unix_nano: span.end_ms.max(span.start_ms).saturating_mul(1_000_000),
            attributes: attributes.map(|(key, value)| KeyValue::new(key, value)).collect(),
            status: span.error.clone().map(|message| Status { message, code: STATUS_CODE_ERROR }),
        }
    }
}

#[derive(Message, Serialize)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
    #[prost(int32, tag = "3")]
    code: i32,
}

#[derive(Message, Serialize)]
struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(message, tag = "2")]
    value: Option<AnyValue>,
}

impl KeyValue {
    fn new(key: &str, value: &Json) -> Self {
        Self { key: key.to_owned(), value: Some(AnyValue::new(value)) }
    }
}

#[derive(Message, Serialize)]
struct AnyValue {
    #[prost(oneof = "Value", tags = "1, 2, 3, 4, 5, 6")]
    #[serde(flatten)]
    value: Option<Value>,
}

impl AnyValue {
    fn new(json: &Json) -> Self {
        let value = match json {
            Json::Null => None,
            Json::String(text) => Some(Value::String(text.clone())),
            Json::Bool(truth) => Some(Value::Bool(*truth)),
            Json::Number(number) if number.is_f64() => number.as_f64().map(Value::Double),
            // An integer that is too large keeps its digits as text.
            Json::Number(number) => Some(number.as_i64().map_or_else(|| Value::String(number.to_string()), Value::Int)),
            Json::Array(items) => Some(Value::Array(Array { values: items.iter().map(Self::new).collect() })),
            Json::Object(fields) => {
                Some(Value::Map(Map { values: fields.iter().map(|(key, value)| KeyValue::new(key, value)).collect() }))
            }
        };
        Self { value }
    }
}

#[derive(Oneof, Serialize)]
enum Value {
    #[prost(string, tag = "1")]
    #[serde(rename = "stringValue")]
    String(String),
    #[prost(bool, tag = "2")]
    #[serde(rename = "boolValue")]
    Bool(bool),
    #[prost(int64, tag = "3")]
    #[serde(rename = "intValue", serialize_with = "decimal")]
    Int(i64),
    #[prost(double, tag = "4")]
    #[serde(rename = "doubleValue")]
    Double(f64),
    #[prost(message, tag = "5")]
    #[serde(rename = "arrayValue")]
    Array(Array),
    #[prost(message, tag = "6")]
    #[serde(rename = "kvlistValue")]
    Map(Map),
}

#[derive(Message, Serialize)]
struct Array {
    #[prost(message, repeated, tag = "1")]
    values: Vec<AnyValue>,
}

#[derive(Message, Serialize)]
struct Map {
    #[prost(message, repeated, tag = "1")]
    values: Vec<KeyValue>,
}

fn hex<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}

fn decimal<S: Serializer>(number: &impl std::fmt::Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(number)
}
