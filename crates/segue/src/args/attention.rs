//! The arguments of focus and of speech.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};

use super::Json;

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Focus {
    #[command(subcommand)]
    pub command: Option<FocusCommand>,
    /// Hold everything for this long, such as 90m
    #[arg(long = "for", value_name = "TIME", value_parser = super::values::long_time)]
    pub span: Option<u64>,
    /// Hold everything in these hours of each day, such as 22:00-07:00, or `none`
    #[arg(long, value_name = "HOURS")]
    pub quiet: Option<String>,
    /// The time zone of those hours [default: TZ, or else the machine's]
    #[arg(long, requires = "quiet")]
    pub zone: Option<String>,
    /// Hold all but this project
    #[arg(long, value_name = "DIR", num_args = 0..=1, default_missing_value = ".")]
    pub project: Option<PathBuf>,
    /// What is never held
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', ignore_case = true)]
    pub through: Option<Vec<Through>>,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Subcommand)]
pub enum FocusCommand {
    /// End a time of focus, and the focus on one project. Quiet hours stay
    Off,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Through {
    Asks,
    Failures,
    None,
}

#[derive(Args)]
pub struct Transcribe {
    /// WAV, FLAC, MP3, Ogg or M4A
    pub file: PathBuf,
    /// A Whisper model's name on Hugging Face, or its folder [default: speech.model]
    #[arg(short, long)]
    pub model: Option<String>,
    /// A code such as `de` [default: speech.language, or else the one that is heard]
    #[arg(long, value_name = "CODE")]
    pub language: Option<String>,
    /// A name that is likely to be said; repeats
    #[arg(long = "hint", value_name = "WORD")]
    pub hints: Vec<String>,
    #[command(flatten)]
    pub json: Json,
}

#[derive(Args)]
pub struct SpeechServer {
    #[arg(long)]
    pub model: Option<String>,
    #[arg(long)]
    pub cache: PathBuf,
}
