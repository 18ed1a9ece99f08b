//! Listeners, tokens and pairing.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::room::{Room, SEGUE, assert_has};
use crate::script::{PNG, ask_to_run, chose, probe, say};

fn code(room: &Room, site: &crate::site::Site) -> String {
    let url = room.ok(&["ui", "--no-open", "--listen", site.url.trim_start_matches("http://")]);
    url.trim().split_once("#pair=").unwrap().1.to_owned()
}

#[test]
fn every_route_of_the_api_needs_a_token() {
    let room = Room::new();
    let site = room.serve(&[]);
    let described = site.call("/api/openapi.json", &[], None).ok();
    let routes = described["paths"].as_object().unwrap();
    let guarded: Vec<_> =
        routes.iter().filter(|(path, _)| !["/api/pair", "/api/openapi.json"].contains(&&***path)).collect();
    assert!(guarded.len() > 20);
    for (path, methods) in guarded {
        let path =
            path.split('/').map(|part| if part.starts_with('{') { "1" } else { part }).collect::<Vec<_>>().join("/");
        let body = methods.get("post").map(|_| json!({"id": "a", "type": "stop_daemon", "access": "control"}));
        site.call(&path, &[], body.as_ref().map(Value::to_string)).refused(401, "no token");
        site.device("segue_wrong").send(&path, body).refused(401, "no token");
    }
}

#[test]
fn a_device_runs_a_turn_in_the_listeners_directory_and_environment_and_answers_its_ask() {
    let room = Room::new();
    let (site, token) = (room.serve(&[]), room.token(&["laptop"]));
    let device = site.device(&token);
    let script = json!([probe("echo $PWD $HOME"), ask_to_run("make"), "report"]);
    let thread = device.prompt(script, json!({"env": {"HOME": "/elsewhere"}}));
    let mut events = device.lines(&format!("/api/events?streams={thread}&follow=true"));
    let ask = events.find(|event| event["type"] == "ask_opened").unwrap();
    device.command(json!({"type": "answer", "ask": ask["ask"]["id"], "answer": "approve"})).ok();
    assert_eq!(events.find(|event| event["type"] == "turn_ended").unwrap()["outcome"], "done");
    let log = room.log(&thread);
    assert_eq!(log.reports(), [json!(format!("{} {}", room.project.display(), room.dir.display())), chose("o0")]);
    assert_eq!(log.of("ask_closed")[0]["by"], "the device laptop");
    let stored = room.sh(&format!("cat {}/home/data/*.* | tr -cd 'a-z0-9_'", room.dir.display()));
    assert!(stored.contains("laptop") && !stored.contains(&token));
}

#[test]
fn a_device_that_may_only_view_changes_nothing_and_sees_no_settings() {
    let room = Room::new();
    let (site, token) = (room.serve(&[]), room.token(&["wall", "--view"]));
    let (device, thread) = (site.device(&token), room.detach(&[], json!([ask_to_run("make")])));
    let ask = room.next_ask();
    assert_eq!(device.get("/api/inbox").ok()[0]["id"], ask["id"]);
    for command in [
        json!({"type": "answer", "ask": ask["id"], "answer": "approve"}),
        json!({"type": "prompt", "content": [{"type": "text", "text": "hello"}]}),
        json!({"type": "cancel", "thread": thread}),
        json!({"type": "add_device", "name": "mine", "access": "control"}),
        json!({"type": "set_config", "key": "defaults.allow", "value": "all"}),
    ] {
        device.command(command).refused(403, "may only view");
    }
    device.send("/api/invitations", Some(json!({"access": "control"}))).refused(403, "may only view");
    for path in ["/api/config", "/api/devices"] {
        device.get(path).refused(403, "may only view");
    }
    let subscribe = |endpoint| {
        device.command(
            json!({"type": "subscribe", "subscription": {"endpoint": endpoint, "keys": {"p256dh": "", "auth": ""}}}),
        )
    };
    subscribe("https://127.0.0.1:1/.push.apple.com").refused(403, "browser's own push service");
    assert_eq!(room.asks().len(), 1);
    assert!(!device.get("/api/agents").ok().to_string().contains("journal"));
    room.configure("[agents.keyed]\nenv = \"KEY=secret\"");
    device.get("/api/agents").refused(400, "only a device in control is told");
}

#[test]
fn revoking_a_device_ends_its_streams_and_outlasts_the_daemon() {
    let room = Room::new();
    let (site, lost, kept) = (room.serve(&[]), room.token(&["lost"]), room.token(&["kept"]));
    let streams = ["/api/live", "/api/events?follow=true"].map(|path| site.device(&lost).lines(path));
    room.ok(&["devices", "rm", "lost"]);
    room.run(&[], json!([say("a later secret")])).ends("done", 0);
    for stream in streams {
        let lines: Vec<_> = stream.collect();
        assert_eq!(lines.last().unwrap()["error"]["kind"], "unauthorized");
        assert!(!json!(lines).to_string().contains("a later secret"));
    }
    room.kill_daemon();
    site.device(&lost).get("/api/threads").refused(401, "revoked");
    assert_eq!(site.device(&kept).get("/api/threads").ok().as_array().unwrap().len(), 1);
    room.segue(&["devices", "rm", "lost"]).fails(4, "no device `lost`");
}

#[test]
fn a_code_works_once_however_it_is_typed() {
    let room = Room::new();
    let site = room.serve(&[]);
    let code = code(&room, &site);
    let paired = site.pair(&format!(" {} ", code.to_lowercase().replace('-', " ").replace('0', "o"))).ok();
    assert_eq!(site.device(paired["token"].as_str().unwrap()).get("/api/about").ok()["device"]["access"], "control");
    site.pair(&code).refused(401, "wrong, used or too old");
}

#[test]
fn wrong_guesses_void_the_open_codes() {
    let room = Room::new();
    let site = room.serve(&[]);
    let first = code(&room, &site);
    (0..10).for_each(|_| assert_eq!(site.pair("wrong").status, 401));
    site.pair(&first).refused(401, "every code is void");
    site.call("/api/pair", &[], Some(" ".repeat(5000))).refused(400, "limit of 4 KiB");
    site.pair(&code(&room, &site)).ok();
}

#[test]
fn other_sites_and_names_are_refused_even_with_a_token() {
    let room = Room::new();
    let site = room.serve(&["--url", "https://desk.example.com"]);
    let bearer = format!("Bearer {}", room.token(&["page"]));
    let with = |header| site.call("/api/threads", &[("authorization", &bearer), header], None);
    for origin in ["https://other.example.com", "null", "http://127.0.0.1:1", "http://desk.example.com"] {
        with(("origin", origin)).refused(403, "another site");
    }
    with(("host", "other.example.com")).refused(403, "does not answer to the name");
    for own in [("origin", &*site.url), ("origin", "https://desk.example.com"), ("host", "desk.example.com")] {
        with(own).ok();
    }
}

#[test]
fn the_page_runs_only_its_own_files_and_is_not_sent_twice() {
    let room = Room::new();
    let site = room.serve(&[]);
    let page = site.call("/", &[], None);
    assert_eq!((page.status, page.header("content-type")), (200, "text/html; charset=utf-8"));
    assert_has(page.header("content-security-policy"), "default-src 'none'; script-src 'self';");
    assert_eq!(site.call("/", &[("if-none-match", page.header("etag"))], None).status, 304);
    assert_eq!(site.call("/../Cargo.toml", &[], None).status, 404);
}

#[test]
fn beyond_loopback_it_speaks_tls_alone_with_a_certificate_that_it_keeps() {
    let room = Room::new();
    let (token, site) = (room.token(&["phone"]), room.serve(&["--listen", "0.0.0.0:0"]));
    let address = site.url.strip_prefix("https://").unwrap();
    assert_eq!(site.device(&token).get("/api/about").ok()["selfSigned"], true);
    assert!(
        ureq::Agent::new_with_config(ureq::Agent::config_builder().proxy(None).build())
            .get(format!("http://{address}/"))
            .call()
            .is_err()
    );
    let (pem, file) = (room.read("home/data/tls.pem"), room.path("home/data/tls.pem"));
    drop(room.serve(&["--listen", "0.0.0.0:0"]));
    assert_eq!(room.read("home/data/tls.pem"), pem);
    let given = room.serve(&["--cert", file.to_str().unwrap(), "--key", file.to_str().unwrap()]);
    assert_eq!(given.device(&token).get("/api/about").ok()["selfSigned"], false);
    room.segue(&["serve", "--listen", "0", "--cert", "/dev/null", "--key", "/dev/null"]).fails(2, "/dev/null");
}

#[test]
fn an_agent_gets_no_token_and_no_code() {
    let room = Room::new();
    let tries = ["devices add mine", "ui --no-open --listen 0"].map(|args| probe(&format!("{SEGUE} {args} 2>&1")));
    for said in room.run(&[], json!(tries)).texts() {
        assert_has(&said, "an agent cannot manage devices");
    }
    assert_eq!(room.json(&["devices"]), json!([]));
}

#[test]
fn an_upload_stays_in_its_folder_and_comes_back_inert() {
    let room = Room::new();
    let (site, token) = (room.serve(&[]), room.token(&["phone"]));
    let device = site.device(&token);
    let uploads = [("../../shot.png", PNG), ("page.html", b"<script>1</script>")]
        .map(|(name, bytes)| json!({"name": name, "data": STANDARD.encode(bytes)}));
    let thread = device.prompt(json!([say("seen")]), json!({"uploads": uploads}));
    room.ok(&["wait", &thread]);
    assert_eq!(room.sh("cd ..; find . -name '*shot.png' | cut -d/ -f2,3,6"), "home/uploads/.._.._shot.png\n");
    let attached = &device.get(&format!("/api/items?thread={thread}")).ok()["items"][0]["attachments"];
    let [shot, page] = [0, 1].map(|at| device.get(attached[at]["path"].as_str().unwrap()));
    assert_eq!((&*shot.bytes, shot.header("content-type")), (PNG, "image/png"));
    assert_eq!(page.header("content-disposition"), "attachment");
    assert_has(page.header("content-security-policy"), "sandbox");
    let huge = json!([{"name": "huge", "data": "AAAA".repeat((4 << 20) + 1)}]);
    device.command(json!({"type": "prompt", "uploads": huge})).refused(400, "limit of 12 MiB");
    assert_eq!(device.command(json!({"type": "prompt", "agent": "nobody", "uploads": uploads})).status, 404);
    room.ok(&["fork", &thread, "-t", "copy"]);
    room.ok(&["rm", "copy"]);
    assert_eq!(room.sh("find ../home/uploads -type f").lines().count(), 2);
    room.ok(&["rm", &thread]);
    assert_eq!(room.sh("ls ../home/uploads"), "");
}

#[test]
fn an_id_is_a_repeat_only_for_the_same_device_and_kind_of_command() {
    let room = Room::new();
    let (site, tokens) = (room.serve(&[]), ["one", "two"].map(|name| room.token(&[name])));
    let prompt = json!({"id": "1", "type": "prompt", "content": [{"type": "text", "text": "hello"}]});
    let [first, repeat, other] =
        [0, 0, 1].map(|at| site.device(&tokens[at]).send("/api/commands", Some(prompt.clone())).ok());
    assert!(first == repeat && first["thread"] != other["thread"]);
    let code = site.device(&tokens[1]).send("/api/invitations", Some(json!({"access": "control"}))).ok();
    site.device(&tokens[0])
        .send("/api/commands", Some(json!({"id": "1", "type": "remove_device", "device": "two"})))
        .ok();
    site.device(&tokens[1]).get("/api/threads").refused(401, "revoked");
    site.pair(code["code"].as_str().unwrap()).refused(401, "wrong, used or too old");
}

#[test]
fn a_running_listener_is_used_only_if_it_has_the_flags_that_are_asked_for() {
    let room = Room::new();
    let site = room.serve(&["--url", "https://desk.example.com"]);
    assert_has(
        room.json(&["pair", "--url", "https://desk.example.com"])["url"].as_str().unwrap(),
        "https://desk.example.com/#pair=",
    );
    room.segue(&["pair", "--url", "https://other.example.com", "--listen", site.url.trim_start_matches("http://")])
        .fails(2, "another --url");
}

#[test]
fn a_batchs_results_can_be_fetched() {
    let room = Room::new();
    room.write("project/rows.csv", "prompt\nhello\n");
    room.ok(&["batch", "rows.csv", "-o", "results.csv"]);
    let (site, token, jobs) = (room.serve(&[]), room.token(&["page"]), room.json(&["jobs"]));
    let fetched = site.device(&token).get(&format!("/api/jobs/{}/results", jobs[0]["id"].as_str().unwrap()));
    assert_eq!(String::from_utf8(fetched.bytes).unwrap(), room.read("project/results.csv"));
}
