//! From the client to the agent. One POST at a time keeps the order.

use std::sync::Arc;

use ureq::http::StatusCode;

use super::Connection;
use super::client::Setback;
use crate::failure::{Failure, answered};
use crate::frame::{Envelope, error_response};
use crate::lock;

impl Connection {
    pub(super) fn forward(self: &Arc<Self>, message: &str) -> Result<(), Failure> {
        let envelope = Envelope::of(message);
        let (session, sent) = match envelope.response_id() {
            Some(id) => (lock(&self.asked).remove(id), Ok(())),
            None => (envelope.session.clone(), self.prepare_stream(&envelope)),
        };
        match sent.and_then(|()| self.client.post(session.as_deref(), message)) {
            Err(Setback::Refused(status)) => self.make_up_for(&envelope, session.as_deref(), status),
            sent => Ok(sent?),
        }
    }

    /// A session's stream has to be open before anything is said that the agent answers there.
    fn prepare_stream(self: &Arc<Self>, envelope: &Envelope) -> Result<(), Setback> {
        let Some(session) = &envelope.session else { return Ok(()) };
        if let Some(id) = envelope.request_id().filter(|_| envelope.calls(&["session/load", "session/resume"])) {
            lock(&self.replaying).insert(id.clone(), session.clone());
            return self.follow_afresh(session);
        }
        let stream = self.follow(session)?;
        if envelope.calls(&["session/close", "session/delete"]) {
            stream.allow_end(true);
        }
        Ok(())
    }

    /// Whoever waits for an answer gets an error in its place. Any other loss can only be shown by ending the link.
    fn make_up_for(&self, refused: &Envelope, session: Option<&str>, status: StatusCode) -> Result<(), Failure> {
        if let Some(id) = refused.request_id() {
            lock(&self.replaying).remove(id);
            self.inbox.deliver(error_response(id, &answered(status)));
            return Ok(());
        }
        match refused.response_id().filter(|_| status == StatusCode::PAYLOAD_TOO_LARGE) {
            Some(id) => Ok(self.client.post(session, &error_response(id, &answered(status)))?),
            None => Err(Setback::Refused(status).into()),
        }
    }
}
