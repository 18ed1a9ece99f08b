//! The flags that choose what is printed.

use clap::{Args, ValueEnum};

#[derive(Args)]
pub struct Json {
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Args, Clone, Default)]
pub struct Formatting {
    /// A transcript, one JSON event a line, or only the agent's message text
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
}

impl Formatting {
    pub fn get(&self) -> Format {
        if self.json { Format::Json } else { self.format }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    Quiet,
}
