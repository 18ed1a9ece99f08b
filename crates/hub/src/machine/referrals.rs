//! Reads and writes that the policy has allowed, and that an editor carries out in place of the disk.

use segue_acp::{RequestId, RpcError, code};
use segue_model::{FileRequest, Served};
use serde_json::json;

use super::Machine;
use super::callbacks::change;
use crate::actor::Task;
use crate::state::{Deed, FileWrite, Referral};

impl Machine {
    pub(super) fn is_for_editor(&self, deed: &Deed) -> bool {
        matches!(deed, Deed::Read { .. } | Deed::Write(_))
            && self.hub.has_editor(&self.thread.id, matches!(deed, Deed::Write(_)))
    }

    pub(super) fn plan_referral(&mut self, request: RequestId, deed: Deed) {
        if let Deed::Read { path, .. } | Deed::Write(FileWrite { path, .. }) = &deed
            && let Err(error) = self.check_unmoved(path)
        {
            return self.respond(&request, Err(error));
        }
        let patch = if let Deed::Write(write) = &deed { change(write) } else { String::new() };
        self.state
            .agent
            .iter_mut()
            .zip([Referral { request, deed, patch, sent: None }])
            .for_each(|(agent, referral)| agent.referrals.push(referral));
    }

    /// Sends those that are committed. A daemon that takes over sends them again.
    pub fn refer_files(&mut self) {
        for referral in self
            .state
            .agent
            .iter_mut()
            .flat_map(|agent| &mut agent.referrals)
            .filter(|referral| referral.sent.is_none())
        {
            let id = *referral.sent.insert(fastrand::u64(..1 << 53));
            let request = match &referral.deed {
                Deed::Read { path, line, limit, .. } => {
                    FileRequest { id, path: path.clone(), line: *line, limit: *limit, content: None }
                }
                Deed::Write(write) => FileRequest {
                    id,
                    path: write.path.clone(),
                    line: None,
                    limit: None,
                    content: Some(write.content.clone()),
                },
                _ => continue,
            };
            let (hub, thread) = (self.hub.clone(), self.thread.id.clone());
            let served = hub.refer(&thread, request);
            tokio::spawn(async move { hub.tell(&thread, String::new(), Task::Served(id, served.await)).await });
        }
    }

    /// Else a silent editor would hold the agent, and the disk would get a cancelled write when that editor left.
    pub(super) fn withdraw_referrals(&mut self) {
        let referrals = self.state.agent.as_mut().map(|agent| std::mem::take(&mut agent.referrals));
        for Referral { request, .. } in referrals.unwrap_or_default() {
            self.respond(&request, Err(RpcError::new(code::CANCELLED, "Request cancelled")));
        }
    }

    pub fn served(&mut self, id: u64, served: Served) {
        let Some(agent) = &mut self.state.agent else { return };
        let Some(Referral { request, deed, patch, .. }) =
            agent.referrals.extract_if(.., |referral| referral.sent == Some(id)).next()
        else {
            return;
        };
        let result = match (deed, served) {
            (Deed::Read { .. }, Served::Read(content)) => Ok(json!({"content": content})),
            // The disk says in the usual words why a file cannot be read.
            (Deed::Read { root, path, line, limit }, _) => self.read_file(&root, &path, line, limit),
            (Deed::Write(write), Served::Written) => self.note_written(write.path, patch),
            (Deed::Write(write), Served::Failed(why)) => {
                Err(RpcError::new(code::INTERNAL, format!("the editor did not write {}: {why}", write.path.display())))
            }
            (Deed::Write(write), _) => return self.plan_write(request, write),
            _ => return,
        };
        self.respond(&request, result);
    }
}
