//! `acp`: the editor's face on stdio.

use std::io::Read;

use segue_client::Client;
use segue_model::{Error, Result};
use tokio::sync::mpsc;

use crate::args::Flags;
use crate::{stdio, view};

const BACKLOG: usize = 16;

pub async fn acp(client: Client, flags: Flags) -> Result<u8> {
    if flags.thread.is_some() || flags.latest || flags.cwd.is_some() || !flags.file.is_empty() {
        return Err(Error::usage("the editor chooses the thread, its directory and the attachments"));
    }
    if view::is_capable(std::io::stdin()) {
        return Err(
            Error::usage("`segue acp` is an agent, for an editor to start").hint("For a chat here, run `segue`.")
        );
    }
    let (flags, (input, received), (out, mut frames)) =
        (super::run::prompt_of(flags)?, mpsc::channel(BACKLOG), mpsc::channel(BACKLOG));
    std::thread::spawn(move || {
        let mut bytes = vec![0; 64 << 10];
        while let Ok(size @ 1..) = std::io::stdin().read(&mut bytes)
            && input.blocking_send(bytes[..size].to_vec()).is_ok()
        {}
        // The last message may lack its line break.
        let _ = input.blocking_send(b"\n".into());
    });
    // Handing each write to another thread would delay it more than all the rest does.
    let write = async {
        while let Some(segue_editor::Frames { lines, .. }) = frames.recv().await {
            stdio::out(lines)?;
        }
        Ok(())
    };
    tokio::try_join!(segue_editor::serve(client, flags, received, out), write).map(|_| 0)
}
