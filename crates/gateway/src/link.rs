//! One connection to one server, over any transport.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use rmcp::model::{CallToolRequestParams, CallToolResult, ClientConfig, ContentBlock, Implementation, ProtocolVersion};
use rmcp::service::RunningService;
use rmcp::{RoleClient, ServiceError, ServiceExt};
use segue_model::Servers;
use serde_json::{Map, Value};

use crate::{FLOOD_BYTES, http, lock, stdio};

const LAST_WORDS_BYTES: usize = 1000;

/// What a transport notices beside the messages.
#[derive(Default)]
pub struct Signs {
    unasked_bytes: AtomicUsize,
    last_words: Mutex<String>,
}

impl Signs {
    /// Counts what was received, and fails once that is a flood.
    pub fn receive(&self, bytes: usize) -> std::io::Result<()> {
        if self.unasked_bytes.fetch_add(bytes, Relaxed) + bytes <= FLOOD_BYTES {
            return Ok(());
        }
        Err(std::io::Error::other(format!("it sent over {} MiB for one call", FLOOD_BYTES >> 20)))
    }

    pub fn note(&self, words: &str) {
        let mut last = lock(&self.last_words);
        *last = segue_model::tail(&[&last, words].concat(), LAST_WORDS_BYTES).to_owned();
    }

    fn explain(&self, error: impl std::fmt::Display) -> String {
        match (self.receive(0), lock(&self.last_words).trim()) {
            (Err(flood), _) => flood.to_string(),
            (_, "") => error.to_string(),
            (_, words) => format!("{error}: {words}"),
        }
    }
}

pub struct Link {
    spec: Value,
    service: RunningService<RoleClient, ClientConfig>,
    signs: Arc<Signs>,
    _process: Option<stdio::Process>,
}

impl Link {
    pub async fn open(spec: &Value, servers: &Servers) -> Result<Self, String> {
        let (signs, mut client) = (Arc::<Signs>::default(), ClientConfig::default());
        client.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        client.client_info = Implementation::new("segue", env!("CARGO_PKG_VERSION"));
        let (service, process) = match spec["type"].as_str() {
            Some("stdio") => {
                let (process, transport) = stdio::start(spec, servers, signs.clone())?;
                (client.serve(transport).await, Some(process))
            }
            _ => (client.serve(http::connect(spec, &servers.env, signs.clone()).await?).await, None),
        };
        match service {
            Ok(service) => Ok(Self { spec: spec.clone(), service, signs, _process: process }),
            Err(_) => {
                stdio::last_words(process).await;
                Err(signs.explain("it did not start"))
            }
        }
    }

    pub fn serves(&self, spec: &Value) -> bool {
        self.spec == *spec && !self.service.is_transport_closed()
    }

    pub async fn tools(&self) -> Result<Vec<Value>, String> {
        self.signs.unasked_bytes.store(0, Relaxed);
        let tools = self.service.list_all_tools().await.map_err(|error| self.signs.explain(error))?;
        Ok(tools.iter().filter_map(|tool| serde_json::to_value(tool).ok()).collect())
    }

    pub async fn call(&self, tool: &str, arguments: Map<String, Value>) -> Result<CallToolResult, String> {
        self.signs.unasked_bytes.store(0, Relaxed);
        match self.service.call_tool(CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments)).await {
            // The server is sound, and has turned down this one call.
            Err(ServiceError::McpError(error)) => {
                Ok(CallToolResult::error(vec![ContentBlock::text(crate::masked(error.message.into(), &self.spec))]))
            }
            result => result.map_err(|error| self.signs.explain(error)),
        }
    }
}
