//! The agent's reads and writes, which go to an editor that offers them.

use segue_acp::RpcError;
use segue_model::{Command, FileRequest, Served};
use serde_json::{Value, json};

use crate::session::Session;

impl Session {
    /// An editor knows only the files of its own directories, and those by the names that it gave.
    pub async fn refer(&mut self, lines: &[u8]) {
        for FileRequest { id, path, line, limit, content } in
            serde_json::Deserializer::from_slice(lines).into_iter().map_while(Result::ok)
        {
            let Some(path) =
                self.roots.iter().find_map(|(named, real)| Some(named.join(path.strip_prefix(real).ok()?)))
            else {
                self.file_served(id, Served::Declined).await;
                continue;
            };
            let (verb, params) = match content {
                Some(content) => ("write", json!({"sessionId": *self.id, "path": path, "content": content})),
                None => ("read", json!({"sessionId": *self.id, "path": path, "line": line, "limit": limit})),
            };
            self.send(segue_acp::request(format!("{}/{verb}/{id}", self.id), &format!("fs/{verb}_text_file"), params));
        }
    }

    pub async fn file_answered(&mut self, verb: &str, id: &str, result: Result<Value, RpcError>) {
        let served = match result {
            Ok(_) if verb == "write" => Served::Written,
            Ok(result) => result["content"].as_str().map_or(Served::Declined, |text| Served::Read(text.into())),
            Err(error) => Served::Failed(error.message),
        };
        if let Ok(id) = id.parse() {
            self.file_served(id, served).await;
        }
    }

    async fn file_served(&mut self, request: u64, served: Served) {
        // As for a text over the limit of a command. The agent must still get an answer.
        if let Err(error) = self.client.command::<()>(Command::FileServed { request, served }).await {
            let _ =
                self.client.command::<()>(Command::FileServed { request, served: Served::Failed(error.message) }).await;
        }
    }
}
