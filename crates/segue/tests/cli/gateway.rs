//! Segue as an MCP server, with other servers behind it. The lab tries the HTTP transports, on the reference servers.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use serde_json::{Value, json};

use crate::room::{Room, assert_has, wait_until};
use crate::script::*;

const SERVER: &str = r#"
echo "$$" >> "$HOME/starts"
while read -r line; do
    id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
    reply() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
    case "$line" in
    *'"initialize"'*) reply '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}' ;;
    *tools/list*) reply '{"tools":[{"name":"forecast","description":"Tells the weather","inputSchema":{"type":"object"}},{"name":"drop","inputSchema":{"type":"object"}}]}' ;;
    *'"hang"'*) sleep 1000 ;;
    *'"crash"'*) echo "it broke with $TOKEN" >&2; exit 1 ;;
    *'"flood"'*) cat /dev/zero ;;
    *tools/call*) echo >> "$HOME/calls"; reply '{"content":[{"type":"text","text":"sunny"}]}' ;;
    esac
done"#;

fn with_server() -> Room {
    let room = Room::new();
    room.install("weather", SERVER, json!({}));
    room.configure("[mcp_servers.sky]\ncommand = 'weather'\ngateway = true\nenv.TOKEN = 'hush-hush-hush'");
    room
}

/// An MCP client of `segue mcp`.
struct Peer(Child, BufReader<ChildStdout>, u32);

impl Peer {
    fn new(room: &Room) -> Self {
        let mut child = room.command(&["mcp"]).stdin(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut peer = Self(child, output, 0);
        peer.request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}),
        );
        writeln!(peer.0.stdin.as_ref().unwrap(), r#"{{"jsonrpc":"2.0","method":"notifications/initialized"}}"#)
            .unwrap();
        peer
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.2 += 1;
        writeln!(
            self.0.stdin.as_ref().unwrap(),
            "{}",
            json!({"jsonrpc": "2.0", "id": self.2, "method": method, "params": params})
        )
        .unwrap();
        let mut replies = (&mut self.1).lines().map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        replies.find(|reply| reply["id"] == self.2).unwrap()["result"].take()
    }

    /// The text of the result, or of the failure.
    fn call(&mut self, name: &str, arguments: Value) -> Result<String, String> {
        let result = self.request("tools/call", json!({"name": name, "arguments": arguments}));
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }

    fn leave(mut self) {
        drop(self.0.stdin.take());
        assert!(self.0.wait().unwrap().success());
    }
}

#[test]
fn a_server_starts_on_first_use_and_its_list_is_kept() {
    let room = with_server();
    room.configure("[mcp_servers.broken]\ncommand = 'no-such-server'\ngateway = true\n[mcp_servers.keyless]\ncommand = '${UNSET}'\ngateway = true");
    room.run(&[], json!("hi")).ends("done", 0);
    let handed = &room.calls("session/new")[0]["mcpServers"];
    assert_eq!(
        (handed.as_array().unwrap().len(), &handed[0]["args"][5], room.read("starts")),
        (1, &json!("sky"), String::new())
    );
    for _ in 0..2 {
        let mut peer = Peer::new(&room);
        assert_eq!(peer.request("tools/list", json!({}))["tools"].as_array().unwrap().len(), 10);
        let found = peer.call("search_tools", json!({"query": "what is the weather"})).unwrap();
        assert!(found.contains("sky/forecast") && !found.contains("sky/drop"), "{found}");
        ["`no-such-server` cannot be started", "needs the variable UNSET"]
            .into_iter()
            .for_each(|part| assert_has(&found, part));
        assert_has(&peer.request("prompts/get", json!({"name": "segue-add-agent"})).to_string(), "segue agents add");
        peer.leave();
    }
    assert_eq!(room.read("starts").lines().count(), 1);
    room.stop_and_leave_nothing();
}

#[test]
fn a_server_that_hangs_crashes_or_floods_fails_that_call_only() {
    let room = with_server();
    let mut peer = Peer::new(&room);
    for (tool, timeout, cause) in [
        ("crash", "1m", "it broke with ***"),
        ("flood", "1m", "over 48 MiB"),
        ("hang", "300ms", "did not answer within"),
    ] {
        room.ok(&["config", "set", "mcp_servers.sky.call_timeout", timeout]);
        assert_has(&peer.call("call_tool", json!({"tool": format!("sky/{tool}")})).unwrap_err(), cause);
        room.ok(&["config", "set", "mcp_servers.sky.call_timeout", "1m"]);
        assert_eq!(peer.call("call_tool", json!({"tool": "sky/forecast", "arguments": "{}"})).unwrap(), "sunny");
    }
    wait_until("the stuck server to be gone", || {
        room.processes().iter().all(|process| !process.command.starts_with("sleep"))
    });
    assert_has(&peer.call("call_tool", json!({"tool": "forecast"})).unwrap_err(), "SERVER/TOOL");
    peer.leave();
}

#[test]
fn the_policy_judges_the_real_tool_once() {
    let room = with_server();
    room.configure("[[rules]]\neffect = 'deny'\ntool = 'sky/drop'\nreason = 'it is for good'");
    let call = |tool: &str| own_tool("call_tool", json!({"tool": tool, "arguments": {"city": "Oslo"}}));
    let outer = ask(json!({"kind": "other", "title": "mcp__segue__call_tool"}));
    let thread = room.detach(&[], json!([outer, call("sky/drop"), call("sky/forecast"), call("sky/forecast")]));
    let ask = room.next_ask();
    assert_eq!(
        (&ask["tool"], &ask["description"], room.read("calls")),
        (&json!("sky/forecast"), &json!(r#"{"city":"Oslo"}"#), String::new())
    );
    room.ok(&["approve", ask["id"].as_str().unwrap(), "--always"]);
    room.ok(&["wait"]);
    let said = room.log(&thread).texts();
    assert_has(&said[0], "it is for good");
    assert_eq!(said[1..], ["sunny"; 2]);
    room.run(&[], json!([call("sky/forecast")])).ends("needs_approval", 5);
    room.segue(&["mcp", "call", "call_tool", r#"{"tool": "sky/drop"}"#]).fails(1, "it is for good");
    assert_eq!(room.read("calls"), "\n\n");
}

#[test]
fn the_servers_of_other_tools_are_offered_and_imported() {
    let room = Room::new();
    room.write(
        ".claude.json",
        r#"{"history": [], "mcpServers": {"a.b": {"type": "stdio", "command": "one", "args": ["x"]}}}"#,
    );
    room.write(".gemini/settings.json", r#"{"mcpServers": {"g": {"url": "http://127.0.0.1:1/events", "timeout": 5000, "headers": {"A": "Bearer $KEY"}}}}"#);
    room.write(".cursor/mcp.json", "{ broken");
    room.write(
        ".config/Code/User/mcp.json",
        "\u{feff}{\r\n// mine\r\n\"servers\": {\"v\": {\"command\": \"two\",}, \"w\": {\"command\": \"${input:c}\"}},}",
    );
    assert_has(&room.segue(&["mcp", "list"]).exits(0).err, "have a.b, g, v.");
    room.segue(&["mcp", "import"]).exits(2);
    let said = room.segue(&["mcp", "import", "--yes"]).exits(0).err;
    [".cursor/mcp.json", "server w is passed over"].into_iter().for_each(|part| assert_has(&said, part));
    assert_eq!(room.json(&["mcp", "list"]).as_array().unwrap().iter().filter(|row| row["gateway"] == true).count(), 3);
    ["Bearer ${KEY}", "\"sse\""].into_iter().for_each(|part| assert_has(&room.read("home/config.toml"), part));
    room.run(&[], json!("hi")).ends("done", 0);
}
