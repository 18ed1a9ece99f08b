//! Segue as an MCP server on stdio. Each tool is a call or two to the API, which knows by itself who is calling.

mod skills;
mod tools;

use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, GetPromptRequestParams, GetPromptResponse, GetPromptResult,
    Implementation, ListPromptsResult, ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, Prompt,
    PromptMessage, Role, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use segue_model::{Error, OWN_SERVER, Result};
pub use skills::{SKILLS, Skill};
pub use tools::Tools;

/// Clients give up on a call that is silent for long, as one is that waits for a person.
const PULSE: Duration = Duration::from_secs(10);

struct Face(Tools);

/// In a box, a future is compiled with this crate, and so for size, instead of with its caller.
type Boxed<'a, T> = std::pin::Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Returns when stdin has ended.
pub fn serve(tools: Tools) -> Boxed<'static, Result<()>> {
    Box::pin(async {
        let service = Face(tools).serve(rmcp::transport::stdio()).await;
        let service = service.map_err(|error| Error::usage(format!("no MCP client began on stdin: {error}")))?;
        service.waiting().await.map(drop).map_err(Error::internal)
    })
}

type Context = RequestContext<RoleServer>;

impl ServerHandler for Face {
    fn get_info(&self) -> ServerConfig {
        let mut info = ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_prompts().build());
        info.server_info = Implementation::new(OWN_SERVER, env!("CARGO_PKG_VERSION"));
        info
    }

    async fn list_tools(&self, _: Option<PaginatedRequestParams>, _: Context) -> Result<ListToolsResult, ErrorData> {
        let tools = serde_json::from_value(self.0.list().into());
        tools.map(ListToolsResult::with_all_items).map_err(|error| ErrorData::internal_error(error.to_string(), None))
    }

    async fn call_tool(&self, request: CallToolRequestParams, context: Context) -> Result<CallToolResponse, ErrorData> {
        let pulse = async {
            for beat in 1.. {
                tokio::time::sleep(PULSE).await;
                if let Some(token) = context.meta.get_progress_token() {
                    let _ = context.peer.notify_progress(ProgressNotificationParam::new(token, f64::from(beat))).await;
                }
            }
        };
        // Once the client has given up, a later yes must not set the tool off.
        tokio::select! {
            result = self.0.call(&request.name, request.arguments.unwrap_or_default()) => Ok(result.into()),
            _ = context.ct.run_until_cancelled(pulse) => Err(ErrorData::internal_error("the call was cancelled", None)),
        }
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Context,
    ) -> Result<ListPromptsResult, ErrorData> {
        Ok(ListPromptsResult::with_all_items(
            SKILLS.map(|skill| Prompt::new(skill.name, Some(skill.description()), None)).into(),
        ))
    }

    async fn get_prompt(&self, request: GetPromptRequestParams, _: Context) -> Result<GetPromptResponse, ErrorData> {
        let skill = Skill::named(&request.name).map_err(|error| ErrorData::invalid_params(error.message, None))?;
        Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, skill.body())]).into())
    }
}
