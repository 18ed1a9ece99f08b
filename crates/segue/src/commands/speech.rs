//! Speech to text, in this process: for one file, or for the daemon.

use std::io::stderr;

use segue_config::{Config, Speech};
use segue_model::Result;
use segue_speech::{DEFAULT_MODEL, Source};

use crate::args::attention::{SpeechServer, Transcribe};
use crate::view::{self, Screen};
use crate::{context, stdio};

pub fn serve(SpeechServer { model, cache }: SpeechServer) -> Result<()> {
    let source = Source { model: model.unwrap_or(DEFAULT_MODEL.into()), cache };
    segue_speech::serve(&source, std::io::stdin().lock(), std::io::stdout().lock())
}

pub fn transcribe(args: Transcribe) -> Result<()> {
    let home = context::own_client()?.home().clone();
    let Speech { model, language } = Config::load(&home.config_file)?.speech;
    let source = Source { model: args.model.or(model).unwrap_or(DEFAULT_MODEL.into()), cache: home.models_dir() };
    let (mut screen, mut shown) = (Screen::default(), None);
    let mut progress = |_: &str, done: u64, total: Option<u64>| {
        if shown.is_none() {
            view::tell(&format!("Downloading {}, this once.", source.model));
        }
        if shown.replace(done / 1_000_000) != shown && view::is_capable(stderr()) {
            screen.draw(&view::downloaded(done, total));
        }
    };
    let language = args.language.or(language);
    let heard = segue_speech::transcribe_file(&source, &args.file, &args.hints, language.as_deref(), &mut progress);
    screen.clear();
    match heard? {
        heard if args.json.json => stdio::json(&heard),
        heard if heard.text.is_empty() => {
            view::tell("No speech was heard.");
            Ok(())
        }
        heard => stdio::out(format!("{}\n", view::inert(&heard.text))),
    }
}
