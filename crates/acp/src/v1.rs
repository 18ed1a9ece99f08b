//! The files and terminals that a client can offer, which only version 1 has.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Fields;

/// The work that a client offers to do for the agent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Offer {
    Read,
    Write,
    Terminal,
}

/// A request to use the client's files or terminals.
#[derive(Debug, Clone, PartialEq)]
pub enum Callback {
    Read { path: PathBuf, line: Option<usize>, limit: Option<usize> },
    Write { path: PathBuf, content: String },
    CreateTerminal(NewTerminal),
    Terminal { id: String, verb: TerminalVerb },
}

#[derive(Debug, Clone, PartialEq)]
pub struct NewTerminal {
    pub command: String,
    pub args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub cwd: Option<PathBuf>,
    pub output_limit: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TerminalVerb {
    Output,
    WaitForExit,
    Kill,
    Release,
}

impl Callback {
    /// `None` for a method that is no callback, and the name of a bad parameter for one that is malformed.
    pub fn parse(method: &str, params: &Fields) -> Option<Result<Self, &'static str>> {
        let terminal = |verb| required(params, "terminalId").map(|id| Self::Terminal { id, verb });
        Some(match method {
            "fs/read_text_file" => Self::read(params),
            "fs/write_text_file" => Self::write(params),
            "terminal/create" => Self::create_terminal(params),
            "terminal/output" => terminal(TerminalVerb::Output),
            "terminal/wait_for_exit" => terminal(TerminalVerb::WaitForExit),
            "terminal/kill" => terminal(TerminalVerb::Kill),
            "terminal/release" => terminal(TerminalVerb::Release),
            _ => return None,
        })
    }

    pub fn needs(&self) -> Offer {
        match self {
            Self::Read { .. } => Offer::Read,
            Self::Write { .. } => Offer::Write,
            Self::CreateTerminal(_) | Self::Terminal { .. } => Offer::Terminal,
        }
    }

    fn read(params: &Fields) -> Result<Self, &'static str> {
        Ok(Self::Read { path: required(params, "path")?, line: params.get("line"), limit: params.get("limit") })
    }

    fn write(params: &Fields) -> Result<Self, &'static str> {
        Ok(Self::Write { path: required(params, "path")?, content: required(params, "content")? })
    }

    fn create_terminal(params: &Fields) -> Result<Self, &'static str> {
        #[derive(Deserialize)]
        struct Variable {
            name: String,
            value: String,
        }
        let env: Vec<Variable> = optional(params, "env")?.unwrap_or_default();
        Ok(Self::CreateTerminal(NewTerminal {
            command: required(params, "command")?,
            args: optional(params, "args")?.unwrap_or_default(),
            env: env.into_iter().map(|variable| (variable.name, variable.value)).collect(),
            cwd: optional(params, "cwd")?,
            output_limit: params.get("outputByteLimit"),
        }))
    }
}

fn required<'a, T: Deserialize<'a>>(params: &Fields<'a>, name: &'static str) -> Result<T, &'static str> {
    params.get(name).ok_or(name)
}

fn optional<'a, T: Deserialize<'a>>(params: &Fields<'a>, name: &'static str) -> Result<Option<T>, &'static str> {
    params.raw(name).map(|_| required(params, name)).transpose()
}
