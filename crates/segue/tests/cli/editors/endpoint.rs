//! The same agent at `/acp`, for paired devices.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use super::editor::text;
use crate::room::{Room, assert_has};
use crate::script::{ask_to_run, chose, say};

fn message(id: u64, method: &str, params: Value) -> Option<String> {
    Some(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string())
}

/// A connection over streamable HTTP.
struct Link<'a> {
    site: &'a crate::site::Site,
    bearer: String,
    id: String,
}

impl<'a> Link<'a> {
    fn new(site: &'a crate::site::Site, token: &str) -> Self {
        let (bearer, hello) = (format!("Bearer {token}"), message(0, "initialize", json!({"protocolVersion": 1})));
        let id = site.call("/acp", &[("authorization", &bearer)], hello).header("acp-connection-id").into();
        Self { site, bearer, id }
    }

    fn send(&self, body: Option<String>) -> crate::site::Reply {
        self.site.call("/acp", &[("authorization", &self.bearer), ("acp-connection-id", &self.id)], body)
    }

    fn stream(&self, session: Option<&str>) -> impl Iterator<Item = Value> + use<> {
        let mut headers = vec![("authorization", &*self.bearer), ("acp-connection-id", &self.id)];
        headers.extend(session.map(|session| ("acp-session-id", session)));
        let lines = BufReader::new(self.site.open("/acp", &headers, None).into_body().into_reader()).lines();
        lines.map_while(Result::ok).filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
    }

    /// Returns its answer, and all that came before it.
    fn ask(&self, stream: &mut impl Iterator<Item = Value>, method: &str, params: Value) -> (Value, String) {
        assert_eq!(self.send(message(1, method, params)).status, 202);
        let mut before = String::new();
        (stream.inspect(|frame| before += &frame.to_string()).find(|frame| frame["id"] == 1).unwrap(), before)
    }
}

#[test]
fn the_endpoint_is_for_paired_devices_and_each_connection_for_its_own() {
    let room = Room::new();
    let (site, token, other) = (room.serve(&[]), room.token(&["laptop"]), room.token(&["other"]));
    let (bearer, hello) = (format!("Bearer {token}"), message(0, "initialize", json!({"protocolVersion": 1})));
    for (more, body) in [(("accept", "*/*"), hello), (("upgrade", "websocket"), None)] {
        assert_eq!(site.call("/acp", &[more], body.clone()).status, 401);
        assert_eq!(site.call("/acp", &[more, ("authorization", "Bearer wrong")], body.clone()).status, 401);
        let foreign = [more, ("authorization", &bearer), ("origin", "https://example.com")];
        site.call("/acp", &foreign, body).refused(403, "another site");
    }
    site.device(&token).send("/acp", Some(json!({}))).refused(400, "initialize");
    let link = Link::new(&site, &token);
    Link { id: "none".into(), ..Link::new(&site, &token) }.send(None).refused(404, "no such connection");
    Link { id: link.id.clone(), ..Link::new(&site, &other) }.send(None).refused(404, "no such connection");
    let mut main = link.stream(None);
    link.send(None).refused(409, "a reader already");

    let opened = link.ask(&mut main, "session/new", json!({"cwd": room.project, "mcpServers": []})).0;
    let session = opened["result"]["sessionId"].as_str().unwrap();
    let (mut own, prompt) = (link.stream(Some(session)), json!({"sessionId": session, "prompt": text(json!("hi"))}));
    assert_has(&link.ask(&mut own, "session/prompt", prompt.clone()).1, "repeat you: hi");

    room.ok(&["devices", "rm", "laptop"]);
    assert_eq!(link.send(message(2, "session/prompt", prompt)).status, 401);
    room.run(&["-t", session], json!("private")).ends("done", 0);
    assert!(own.chain(main).all(|frame| !frame.to_string().contains("private")));
}

#[test]
fn a_device_that_only_views_can_follow_a_session_and_change_nothing() {
    let room = Room::new();
    let thread = room.detach(&[], json!([say("Before."), ask_to_run("make"), "report"]));
    let (site, token, ask) = (room.serve(&[]), room.token(&["wall", "--view"]), room.next_ask());
    let link = Link::new(&site, &token);
    let (mut own, params) = (link.stream(Some(&thread)), json!({"sessionId": thread, "cwd": room.project}));
    let (loaded, before) = link.ask(&mut own, "session/load", params.clone());
    assert!(loaded["result"].is_object() && before.contains(r#""text":"Before.""#), "{loaded} {before}");
    let id = format!("{thread}/ask/{}", ask["id"].as_str().unwrap());
    link.send(Some(json!({"jsonrpc": "2.0", "id": id, "result": chose("o0")}).to_string()));
    let prompt = json!({"sessionId": thread, "prompt": text(json!("hi"))});
    for (method, params) in [("session/prompt", &prompt), ("session/fork", &params), ("session/delete", &params)] {
        assert_has(&link.ask(&mut own, method, params.clone()).0["error"].to_string(), "view");
    }
    assert_eq!(link.ask(&mut own, "session/close", params).0["result"], json!({}));
    assert_eq!(room.asks(), [ask]);
}
