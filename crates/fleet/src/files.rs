//! The object store, which holds git bundles and whatever is too large for a message.

use std::path::Path;

use async_nats::jetstream::object_store::{GetErrorKind, ObjectInfo};
use bytes::Bytes;
use futures_util::TryStreamExt;
use segue_model::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{Fleet, lapse};

const MAX_INLINE_BYTES: usize = 256 << 10;
/// Room for the largest event.
const MAX_MESSAGE_BYTES: u64 = 64 << 20;
const REMOVED_AT_ONCE: usize = 64;
const MAX_FILE_BYTES: u64 = 16 << 30;
/// A download that brings nothing for this long has lost its server.
const STALL: std::time::Duration = std::time::Duration::from_secs(15);

impl Fleet {
    async fn put(&self, lane: &str, mut source: impl AsyncRead + Unpin) -> Result<String> {
        let name = format!("{lane}/{:032x}", fastrand::u128(..));
        self.files.put(name.as_str(), &mut source).await.map(|_| name).map_err(lapse)
    }

    async fn get(&self, name: &str, limit: u64, mut sink: impl AsyncWrite + Unpin) -> Result<()> {
        let mut object = self.files.get(name).await.map_err(|error| match error.kind() {
            GetErrorKind::NotFound | GetErrorKind::InvalidName => {
                Error::internal("a file of the task is not on the NATS server any more")
            }
            _ => lapse(error),
        })?;
        if object.info().size as u64 > limit {
            return Err(Error::internal(format!("a file on the NATS server is over the limit of {} MiB", limit >> 20)));
        }
        let (mut part, unwritable) =
            (vec![0; MAX_INLINE_BYTES], |error| Error::internal(format!("cannot store a download: {error}")));
        loop {
            match tokio::time::timeout(STALL, object.read(&mut part)).await.map_err(lapse)?.map_err(lapse)? {
                0 => return sink.flush().await.map_err(unwritable),
                size => sink.write_all(&part[..size]).await.map_err(unwritable)?,
            }
        }
    }

    /// Returns its name there. It goes when its job is cleared.
    pub async fn upload(&self, lane: &str, file: &Path) -> Result<String> {
        self.put(lane, tokio::fs::File::open(file).await.map_err(|error| Error::file("read", file, error))?).await
    }

    pub async fn download(&self, name: &str, file: &Path) -> Result<()> {
        self.get(
            name,
            MAX_FILE_BYTES,
            tokio::fs::File::create(file).await.map_err(|error| Error::file("write", file, error))?,
        )
        .await
    }

    pub(crate) async fn remove_files(&self, lane: &str) -> Result<()> {
        let remove = async |object: ObjectInfo| match object.name.split('/').next() == Some(lane) {
            true => self.files.delete(&object.name).await.map_err(lapse),
            false => Ok(()),
        };
        self.files.list().await.map_err(lapse)?.map_err(lapse).try_for_each_concurrent(REMOVED_AT_ONCE, &remove).await
    }

    /// A message's payload: its JSON, or as a JSON string, the name of the object that has it.
    pub(crate) async fn seal(&self, lane: &str, message: &impl Serialize) -> Result<Bytes> {
        let json = serde_json::to_vec(message)?;
        if json.len() <= MAX_INLINE_BYTES.min(self.client.server_info().max_payload / 2) {
            return Ok(json.into());
        }
        Ok(serde_json::to_vec(&self.put(lane, &json[..]).await?)?.into())
    }

    pub(crate) async fn unseal<T: DeserializeOwned>(&self, payload: &[u8]) -> Result<T> {
        let Ok(name) = serde_json::from_slice::<String>(payload) else { return Ok(serde_json::from_slice(payload)?) };
        let mut json = vec![];
        self.get(&name, MAX_MESSAGE_BYTES, &mut json).await?;
        Ok(serde_json::from_slice(&json)?)
    }
}
