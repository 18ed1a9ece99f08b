//! The editors that are connected, and the reads and writes that wait for them. None of it outlasts the daemon.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use segue_model::{FileOffer, FileRequest, Result, Served};
use tokio::sync::{mpsc, oneshot};

use crate::{Hub, lock};

/// Beyond this many that an editor has not read, the disk serves.
const BACKLOG: usize = 256;

#[derive(Default)]
pub struct Editors(Mutex<Vec<Seat>>);

struct Seat {
    offer: FileOffer,
    requests: mpsc::Sender<FileRequest>,
    waiting: HashMap<u64, oneshot::Sender<Served>>,
}

/// Its offer stands for as long as this is held.
pub struct Editor {
    hub: Arc<Hub>,
    requests: mpsc::Receiver<FileRequest>,
}

impl Editor {
    pub async fn next(&mut self) -> Option<FileRequest> {
        self.requests.recv().await
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.requests.close();
        lock(&self.hub.editors.0).retain(|seat| !seat.requests.is_closed());
    }
}

impl Seat {
    fn serves(&self, thread: &str, write: bool) -> bool {
        self.offer.thread == thread && if write { self.offer.write } else { self.offer.read }
    }
}

impl Hub {
    pub fn seat_editor(self: &Arc<Self>, offer: FileOffer) -> Result<Editor> {
        self.existing(&offer.thread)?;
        let (sender, requests) = mpsc::channel(BACKLOG);
        lock(&self.editors.0).push(Seat { offer, requests: sender, waiting: HashMap::new() });
        Ok(Editor { hub: self.clone(), requests })
    }

    pub(crate) fn has_editor(&self, thread: &str, write: bool) -> bool {
        lock(&self.editors.0).iter().any(|seat| seat.serves(thread, write))
    }

    /// It goes to the editor that came last. One that has gone, or goes meanwhile, has declined.
    pub(crate) fn refer(&self, thread: &str, request: FileRequest) -> impl Future<Output = Served> + use<> {
        let ((reply, replied), id) = (oneshot::channel(), request.id);
        if let Some(seat) =
            lock(&self.editors.0).iter_mut().rfind(|seat| seat.serves(thread, request.content.is_some()))
            && seat.requests.try_send(request).is_ok()
        {
            seat.waiting.insert(id, reply);
        }
        async { replied.await.unwrap_or(Served::Declined) }
    }

    pub(crate) fn file_served(&self, request: u64, served: Served) {
        if let Some(reply) = lock(&self.editors.0).iter_mut().find_map(|seat| seat.waiting.remove(&request)) {
            let _ = reply.send(served);
        }
    }
}
