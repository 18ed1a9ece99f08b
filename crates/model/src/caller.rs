use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Where a command comes from.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Caller {
    pub cwd: PathBuf,
    pub env: Environment,
}

/// A caller's variables. They are held in memory only, and never shown.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Environment(pub BTreeMap<String, String>);

impl Environment {
    /// The caller's mask for new files travels among its variables, in octal, and is taken out before a process starts.
    pub const UMASK: &str = "SEGUE_UMASK";

    /// So do a session's MCP servers, as a list in ACP's form, since they hold secrets too. A caller may bring some.
    pub const MCP_SERVERS: &str = "SEGUE_MCP_SERVERS";

    /// Inside a sandbox, the only socket of Segue's that can be reached.
    pub const SOCKET: &str = "SEGUE_SOCKET";

    pub fn umask(&self) -> Option<u16> {
        u16::from_str_radix(self.get(Self::UMASK)?, 8).ok()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }
}

impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Environment({} variables)", self.0.len())
    }
}
