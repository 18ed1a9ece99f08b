//! A thread's move between two machines, whose steps `segue_model::Departing` and `Arriving` name.

mod arriving;
mod departing;

use segue_model::{Event, HOME_STREAM, Result};

use crate::{Hub, lock, random_id};

const ID_MEMO: &str = "id";

impl Hub {
    /// Tells this home from any other, whatever a user calls it.
    fn home_id(&self) -> Result<String> {
        let _alone = lock(&self.naming);
        if let Some(id) = self.store.memo(HOME_STREAM, ID_MEMO)? {
            return Ok(id);
        }
        let id = random_id(24);
        self.append(HOME_STREAM, None, vec![Event::JobMemo { key: ID_MEMO.into(), value: id.clone().into() }], None)?;
        Ok(id)
    }
}
