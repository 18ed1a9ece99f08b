//! Work that makes later briefs and searches quick, done once the log is quiet. Nothing depends on its being done.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::{Hub, blocking, lock};

const QUIET: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(30);

/// The latest turn to end in each thread since the last round. It is absent while no round is coming.
#[derive(Default)]
pub struct Chores(Mutex<Option<BTreeMap<String, u32>>>);

impl Hub {
    pub(crate) fn tidy_after(self: &Arc<Self>, thread: &str, turn: u32) {
        let mut due = lock(&self.chores.0);
        if due.is_none() {
            tokio::spawn(self.clone().do_chores(self.errand()));
        }
        due.get_or_insert_default().insert(thread.to_owned(), turn);
    }

    async fn do_chores(self: Arc<Self>, _errand: impl Sized) {
        while lock(&self.chores.0).take_if(|due| due.is_empty()).is_none() {
            let (began, mut seen) = (Instant::now(), None);
            while seen.replace(self.store.last_seq()) != seen && began.elapsed() < LONGEST_DELAY {
                if tokio::time::timeout(QUIET, self.halting.subscribe().wait_for(|halting| *halting)).await.is_ok() {
                    return;
                }
            }
            let (hub, due) = (self.clone(), lock(&self.chores.0).replace(BTreeMap::new()).unwrap_or_default());
            let _ = blocking(move || {
                due.iter().filter(|_| !hub.is_halting()).for_each(|(thread, turn)| drop(hub.keep_story(thread, *turn)));
                crate::machine::forget_old_traffic(&hub.home);
                hub.store.index(false, &|| hub.is_halting())
            })
            .await;
        }
    }
}
