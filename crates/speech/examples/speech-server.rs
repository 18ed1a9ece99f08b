//! Stands in for `segue speech-server --model MODEL --cache DIR`, so that `bench/speech` can do without a whole build.

use std::io;

use segue_model::{Error, Result};
use segue_speech::{Source, serve};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let option = |name: &str| {
        let value = arguments.iter().skip_while(|argument| *argument != name).nth(1);
        value.cloned().ok_or_else(|| Error::usage(format!("{name} is needed")))
    };
    let source = Source { model: option("--model")?, cache: option("--cache")?.into() };
    serve(&source, io::stdin().lock(), io::stdout().lock())
}
