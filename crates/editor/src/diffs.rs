//! Version 1 shows a change as the text before and after, and the log has only its patch.

use serde_json::{Value, json};

/// One diff for each hunk. The patch may be a unified diff, or in the `*** Update File` form that some agents use.
pub fn before_and_after(diff: &Value) -> Vec<Value> {
    let changes = diff["changes"].as_array().map_or(&[][..], Vec::as_slice);
    let mut lines = diff["patch"]["text"].as_str().unwrap_or_default().split_inclusive('\n').peekable();
    let (mut hunks, mut files, mut in_hunk): (Vec<(usize, [String; 2])>, usize, _) = (vec![], 0, false);
    // How many lines of the old text the hunk has left, if its header says. One of those may look like a file's header.
    let mut owed = 0;
    while let Some(line) = lines.next() {
        let names_file = line.starts_with("*** ") && line.contains(" File: ");
        if names_file
            || owed == 0 && line.starts_with("--- ") && lines.next_if(|next| next.starts_with("+++ ")).is_some()
        {
            (files, in_hunk) = (files + 1, false);
            continue;
        }
        let sides = match line.as_bytes() {
            [b' ', ..] => 0..2,
            [b'-', ..] => 0..1,
            [b'+', ..] => 1..2,
            _ => {
                let range = line.strip_prefix("@@ -").and_then(|rest| rest.split(' ').next());
                owed = range
                    .map_or(0, |range| range.split_once(',').map_or(1, |(_, count)| count.parse().unwrap_or(0_usize)));
                in_hunk = false;
                continue;
            }
        };
        if !std::mem::replace(&mut in_hunk, true) {
            hunks.push((files.saturating_sub(1), Default::default()));
        }
        owed = owed.saturating_sub(usize::from(sides.start == 0));
        let text = if lines.next_if(|next| next.starts_with('\\')).is_some() {
            line[1..].trim_end_matches('\n')
        } else {
            &line[1..]
        };
        hunks
            .last_mut()
            .into_iter()
            .flat_map(|(_, texts)| &mut texts[sides.clone()])
            .for_each(|side| side.push_str(text));
    }
    let item = |(file, [old, new]): (usize, [String; 2])| {
        let change = changes.get(file).or(changes.last())?;
        Some(
            json!({"type": "diff", "path": change["path"].as_str()?, "oldText": (change["operation"] != "add").then_some(old), "newText": new}),
        )
    };
    hunks.into_iter().filter_map(item).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sides(patch: &str) -> Value {
        let changes = json!([{"operation": "modify", "path": "/a"}, {"operation": "add", "path": "/b"}]);
        let diffs = before_and_after(&json!({"changes": changes, "patch": {"text": patch}}));
        diffs.iter().map(|diff| json!([diff["path"], diff["oldText"], diff["newText"]])).collect()
    }

    #[test]
    fn each_hunk_becomes_its_two_sides() {
        let unified = "--- a\n+++ a\n@@ -1,2 +1,2 @@\n x\n--- y\n+++ z\n@@ -9 +9 @@\n-p\n\\ No newline at end of file\n+q\n\
            diff --git b b\n--- /dev/null\n+++ b\n@@ -0,0 +1 @@\n+new\n";
        assert_eq!(
            sides(unified),
            json!([["/a", "x\n-- y\n", "x\n++ z\n"], ["/a", "p", "q\n"], ["/b", null, "new\n"]])
        );
        let enveloped = "*** Begin Patch\n*** Update File: a\n@@\n-p\n+q\n*** Add File: b\n+new\n*** End Patch";
        assert_eq!(sides(enveloped), json!([["/a", "p\n", "q\n"], ["/b", null, "new\n"]]));
    }
}
