//! The items that a page shows: a live view and the pages of the past must agree.

use serde_json::{Value, json};

use crate::room::Room;
use crate::script::{ask_to_run, call, say, tool, wait_at};
use crate::site::Device;

/// What a page holds, kept as the web app keeps it.
#[derive(Default)]
struct View(Vec<Value>);

impl View {
    fn put(&mut self, item: &Value) {
        match self.0.iter_mut().find(|known| known["id"] == item["id"]) {
            Some(known) => known.clone_from(item),
            None => self.0.push(item.clone()),
        }
    }

    /// Reads on from a page to the start of the thread, and tells how many pages that took.
    fn fill(&mut self, device: Device, thread: &str, mut page: Value) -> usize {
        for pages in 1.. {
            page["items"].as_array().unwrap().iter().for_each(|item| self.put(item));
            let Some(before) = page["before"].as_u64() else { return pages };
            page = device.get(&format!("/api/items?thread={thread}&before={before}")).ok();
        }
        unreachable!()
    }

    /// Joins now, and returns what follows the thread until so many turns have ended.
    fn join(device: Device, thread: &str) -> impl FnOnce(usize) -> Vec<Value> + use<> {
        let (mut view, mut frames) = (Self::default(), device.lines(&format!("/api/live?thread={thread}")));
        view.fill(device, thread, frames.next().unwrap());
        move |turns| {
            while view.0.iter().filter(|item| item["isLast"] == true).count() < turns {
                let frame = frames.next().unwrap();
                if frame["type"] == "item" {
                    view.put(&frame["item"]);
                } else if frame["type"] == "append" {
                    let text = &mut view.0.iter_mut().find(|item| item["id"] == frame["id"]).unwrap()["text"];
                    *text = format!("{}{}", text.as_str().unwrap(), frame["text"].as_str().unwrap()).into();
                }
            }
            view.sorted()
        }
    }

    fn stored(device: Device, thread: &str) -> (Vec<Value>, usize) {
        let mut view = Self::default();
        let pages = view.fill(device, thread, device.get(&format!("/api/items?thread={thread}")).ok());
        (view.sorted(), pages)
    }

    fn sorted(mut self) -> Vec<Value> {
        self.0.sort_by_key(|item| item["at"].as_u64());
        self.0
    }
}

#[track_caller]
fn assert_same(live: &[Value], stored: &[Value]) {
    live.iter().zip(stored).for_each(|(live, stored)| assert_eq!(live, stored));
    assert_eq!(live.len(), stored.len());
}

fn of<'a>(items: &'a [Value], kind: &str) -> Vec<&'a Value> {
    items.iter().filter(|item| item["kind"] == kind).collect()
}

fn busy(name: &str, calls: usize) -> Value {
    let call = |at| {
        let id = format!("{name}{at}");
        [say(&id), tool(&id, json!({"title": id})), tool(&id, json!({"status": "completed"}))]
    };
    json!({"repeat": [1, (0..calls).flat_map(call).collect::<Vec<_>>()]})
}

#[test]
fn viewers_that_join_at_any_time_end_with_what_the_pages_hold() {
    let room = Room::new();
    let (site, token) = (room.serve(&[]), room.token(&["page"]));
    let device = site.device(&token);
    let script = json!([
        wait_at(room.path("go")),
        tool("long", json!({"title": "It spans the pages", "kind": "execute", "status": "in_progress"})),
        busy("a", 500),
        ask_to_run("make"),
        busy("b", 500),
        tool("long", json!({"status": "completed", "title": "It spans the pages"})),
        say("The end."),
    ]);
    let thread = device.prompt(script, json!({}));
    let early = View::join(device, &thread);
    room.detach(&["-t", &thread], json!([say("Queued.")]));
    room.detach(&["-t", &thread], json!([say("Taken back.")]));
    room.open_gate("go");
    let ask = room.next_ask();
    let late = View::join(device, &thread);
    device.command(json!({"type": "queue", "thread": thread, "change": {"type": "remove", "turn": 3}})).ok();
    room.ok(&["approve", ask["id"].as_str().unwrap()]);
    let (early, late) = (early(3), late(3));
    let (stored, pages) = View::stored(device, &thread);
    assert!(pages > 5);
    assert_eq!((of(&stored, "tool").len(), of(&stored, "prompt").len()), (1002, 3));
    assert_eq!(
        (&of(&stored, "tool")[0]["title"], &of(&stored, "tool")[0]["status"]),
        (&json!("It spans the pages"), &json!("completed"))
    );
    assert_same(&early, &stored);
    assert_same(&late, &stored);
}

#[test]
fn a_message_longer_than_a_page_is_one_item() {
    let room = Room::new();
    let (site, token) = (room.serve(&[]), room.token(&["page"]));
    let device = site.device(&token);
    // The updates between them keep the chunks from being joined.
    let words =
        json!({"repeat": [1500, [say("word "), {"update": {"sessionUpdate": "usage_update", "used": 1, "size": 2}}]]});
    let thread = device.prompt(json!([words, busy("a", 300), words, wait_at(room.path("go")), say("end")]), json!({}));
    crate::room::wait_until("the second message", || room.log(&thread).of("usage_update").len() == 3000);
    let live = View::join(device, &thread);
    room.open_gate("go");
    let (live, stored) = (live(1), View::stored(device, &thread).0);
    for items in [live, stored] {
        let texts: Vec<_> = of(&items, "message").iter().map(|item| item["text"].as_str().unwrap()).collect();
        assert_eq!(
            (texts.len(), texts[0], texts[300]),
            (301, &*("word ".repeat(1500) + "a0"), &*("word ".repeat(1500) + "end"))
        );
    }
}

#[test]
fn a_call_shows_a_late_failure_and_keeps_its_output_when_it_is_cancelled() {
    let room = Room::new();
    let (site, token) = (room.serve(&[]), room.token(&["page"]));
    let device = site.device(&token);
    let script = json!([
        tool("late", json!({"title": "Build", "status": "completed"})),
        tool("late", json!({"content": [{"type": "content", "content": {"type": "text", "text": "boom"}}]})),
        tool("late", json!({"status": "failed"})),
        call("terminal/create", json!({"command": "echo building; sleep 600"})),
        tool("cut", json!({"title": "Again", "content": [{"type": "terminal", "terminalId": "$TERMINAL"}]})),
        wait_at(room.path("never")),
    ]);
    let thread = device.prompt(script, json!({"allow": "all"}));
    crate::room::wait_until("output", || {
        View::stored(device, &thread).0.iter().any(|item| item["output"] == "building\n")
    });
    room.ok(&["cancel", &thread]);
    let items = View::join(device, &thread)(1);
    let calls: Vec<_> =
        of(&items, "tool").iter().map(|call| json!([call["title"], call["status"], call["output"]])).collect();
    assert_eq!((calls.len(), &calls[0], &calls[1][2]), (2, &json!(["Build", "failed", "boom"]), &json!("building\n")));
}

#[test]
fn the_end_of_a_long_turn_counts_the_files_that_it_changed() {
    let room = Room::new().in_git("true");
    let (site, token) = (room.serve(&[]), room.token(&["page"]));
    let thread = room.run(&[], json!([{"shell": "touch made"}, busy("a", 500)])).ends("done", 0).thread();
    assert_eq!(View::stored(site.device(&token), &thread).0.pop().unwrap()["filesChanged"], 1);
}
