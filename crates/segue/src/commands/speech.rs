//! Speech to text: for one file or for the daemon.

use std::io::stderr;
use std::time::Duration;

use segue_client::Client;
use segue_config::{Config, Speech};
use segue_model::{Accepted, Command, Hearing, Prompt, Result};
use segue_speech::{DEFAULT_MODEL, Source};

use crate::args::attention::{SpeechServer, Transcribe};
use crate::view::{self, Screen};
use crate::{context, stdio};

#[derive(Default)]
struct Download {
    screen: Screen,
    megabytes: Option<u64>,
}

impl Download {
    fn show(&mut self, done: u64, total: Option<u64>) {
        if self.megabytes.is_none() {
            view::tell("Downloading the speech model, this once.");
        }
        if self.megabytes.replace(done / 1_000_000) != self.megabytes && view::is_capable(stderr()) {
            self.screen.draw(&view::downloaded(done, total));
        }
    }
}

impl Drop for Download {
    fn drop(&mut self) {
        self.screen.clear();
    }
}

/// Sends a prompt, and meanwhile shows the daemon's download of a model for any recording in it.
pub async fn send(client: &mut Client, prompt: Prompt) -> Result<Accepted> {
    let (has_audio, mut twin) = (prompt.content.iter().any(|block| block["type"] == "audio"), client.twin());
    let watch = async {
        let mut download = Download::default();
        loop {
            tokio::time::sleep(Duration::from_millis(250)).await;
            if let Ok(Hearing::Downloading { done, total }) = twin.get("/api/hearing").await {
                download.show(done, total);
            }
        }
    };
    tokio::select! {
        accepted = client.command(Command::Prompt(prompt.into())) => accepted,
        never = watch, if has_audio => never,
    }
}

pub fn serve(SpeechServer { model, cache }: SpeechServer) -> Result<()> {
    let source = Source { model: model.unwrap_or(DEFAULT_MODEL.into()), cache };
    segue_speech::serve(&source, std::io::stdin().lock(), std::io::stdout().lock())
}

pub fn transcribe(args: Transcribe) -> Result<()> {
    let home = context::own_client()?.home().clone();
    let Speech { model, language } = Config::load(&home.config_file)?.speech;
    let source = Source { model: args.model.or(model).unwrap_or(DEFAULT_MODEL.into()), cache: home.models_dir() };
    let mut download = Download::default();
    let mut progress = |_: &str, done, total| download.show(done, total);
    let language = args.language.or(language);
    let heard = segue_speech::transcribe_file(&source, &args.file, &args.hints, language.as_deref(), &mut progress);
    drop(download);
    match heard? {
        heard if args.json.json => stdio::json(&heard),
        heard if heard.text.is_empty() => {
            view::tell("No speech was heard.");
            Ok(())
        }
        heard => stdio::out(format!("{}\n", view::inert(&heard.text))),
    }
}
