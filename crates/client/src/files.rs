//! Files that a command names. A daemon on another machine gets a copy of each, and hands one back.

use std::fs::File;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::Method;
use segue_model::{Command, Error, MAX_PROMPT_BYTES, Result};
use serde::de::DeserializeOwned;

use crate::{Call, Client, lost};

fn address(shared: &Path) -> String {
    format!("/api/files/{}", shared.file_name().unwrap_or_default().display())
}

impl Client {
    /// For a command that reads `file`.
    pub async fn command_on<T: DeserializeOwned>(
        &mut self,
        file: &Path,
        command: impl FnOnce(PathBuf) -> Command,
    ) -> Result<T> {
        let shared = self.share(file).await?;
        let reply = self.command(command(shared.clone())).await;
        self.unshare(&shared).await;
        reply
    }

    /// For a command that writes over `file`, which is empty.
    pub async fn command_into<T: DeserializeOwned>(
        &mut self,
        file: &Path,
        command: impl FnOnce(PathBuf) -> Command,
    ) -> Result<T> {
        let shared = self.share(file).await?;
        let reply = async {
            let reply = self.command(command(shared.clone())).await?;
            self.collect(&shared, file).await.map(|()| reply)
        };
        let reply = reply.await;
        self.unshare(&shared).await;
        reply
    }

    /// The path at which the daemon finds this file.
    pub async fn share(&mut self, file: &Path) -> Result<PathBuf> {
        if self.host.is_none() {
            return Ok(file.into());
        }
        let (name, unreadable) = (format!("{:032x}", fastrand::u128(..)), |error| Error::file("read", file, error));
        let (mut source, mut offset) = (File::open(file).map_err(unreadable)?, 0);
        loop {
            let mut part = vec![];
            let size = (&mut source).take(MAX_PROMPT_BYTES as u64).read_to_end(&mut part).map_err(unreadable)?;
            let path = format!("{}?offset={offset}", address(name.as_ref()));
            let shared = self.json(&Call::of(Method::PUT, path, part.into())).await?;
            if size < MAX_PROMPT_BYTES {
                return Ok(shared);
            }
            offset += size;
        }
    }

    /// Makes `file` what the daemon has made of its shared copy.
    pub async fn collect(&mut self, shared: &Path, file: &Path) -> Result<()> {
        if self.host.is_none() {
            return Ok(());
        }
        let (mut body, unwritable) =
            (self.relay(Method::GET, &address(shared), Bytes::new()).await?.into_body(), |error| {
                Error::file("write", file, error)
            });
        let mut copy = File::create(file).map_err(unwritable)?;
        while let Some(frame) = body.frame().await {
            copy.write_all(&frame.map_err(lost)?.into_data().unwrap_or_default()).map_err(unwritable)?;
        }
        Ok(())
    }

    /// It is tried once, since a listener sweeps up what is left.
    pub async fn unshare(&mut self, shared: &Path) {
        if self.host.is_some() && (self.connection.is_some() || self.connect().await.is_ok()) {
            let _ = self.send(&Call::of(Method::DELETE, address(shared), Bytes::new())).await;
        }
    }
}
