//! Makes `docs/cli.md` and the man page from the definitions of the arguments.

use clap::{Arg, Command, CommandFactory};
use expect_test::expect_file;
use roff::{Roff, bold, line_break, roman};

use super::Cli;

/// From this many on, flags that an earlier command has too are only named.
const LEAST_SHARED: usize = 5;

struct Entry {
    /// Such as `segue agents add`.
    name: String,
    usage: Vec<String>,
    paragraphs: Vec<String>,
    rows: Vec<Row>,
    /// An earlier command, and the flags that are as there.
    shared: Vec<(String, Vec<String>)>,
}

#[derive(PartialEq)]
struct Row {
    flag: Option<String>,
    spelling: String,
    meaning: String,
}

fn row(command: &Command, arg: &Arg) -> Row {
    let help = arg.get_help().unwrap_or_else(|| panic!("`{command} {arg}` has no help"));
    let mut meaning = help.to_string();
    if arg.get_action().takes_values() {
        let choices: Vec<_> = arg.get_possible_values().iter().map(|value| value.get_name().to_owned()).collect();
        meaning.extend((!choices.is_empty()).then(|| format!(" [one of: {}]", choices.join(", "))));
        let default = arg.get_default_values().first().filter(|_| !arg.is_hide_default_value_set());
        meaning.extend(default.map(|value| format!(" [default: {}]", value.display())));
    }
    meaning.extend(arg.get_env().map(|name| format!(" [env: {}]", name.display())));
    meaning.extend((arg.is_global_set() && command.has_subcommands()).then_some(" [also for its subcommands]"));
    let short = arg.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
    Row { flag: arg.get_long().map(|long| format!("--{long}")), spelling: format!("{short}{arg}"), meaning }
}

fn collect(command: &Command, parent: Option<&Command>, entries: &mut Vec<Entry>) {
    let is_inherited = |arg: &Arg| {
        parent
            .into_iter()
            .flat_map(Command::get_arguments)
            .any(|above| above.is_global_set() && above.get_id() == arg.get_id())
    };
    let mut args: Vec<_> = command
        .get_arguments()
        .filter(|arg| !arg.is_hide_set() && !is_inherited(arg) && arg.get_id() != "help")
        // The chat's flags are listed with `run`.
        .filter(|arg| parent.is_some() || arg.is_global_set())
        .collect();
    args.sort_by_key(|arg| (!arg.is_positional(), arg.get_index(), arg.get_help_heading()));
    let (mut rows, mut shared): (Vec<_>, _) = (args.into_iter().map(|arg| row(command, arg)).collect(), vec![]);
    for earlier in entries.iter() {
        let is_there = |row: &Row| row.flag.is_some() && earlier.rows.contains(row);
        if rows.iter().filter(|row| is_there(row)).count() >= LEAST_SHARED {
            let flags = rows.extract_if(.., |row| is_there(row)).filter_map(|row| row.flag).collect();
            shared.push((earlier.name.clone(), flags));
        }
    }
    let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
    let usage = command.clone().render_usage().to_string();
    entries.push(Entry {
        name: command.get_bin_name().unwrap_or(command.get_name()).to_owned(),
        usage: usage.trim_start_matches("Usage:").lines().map(|line| line.trim().to_owned()).collect(),
        paragraphs: about.split("\n\n").map(|text| format!("{}.", text.trim_end_matches('.'))).collect(),
        rows,
        shared,
    });
    for below in command.get_subcommands().filter(|below| !below.is_hide_set() && below.get_name() != "help") {
        collect(below, Some(command), entries);
    }
}

fn entries() -> Vec<Entry> {
    let (mut cli, mut entries) = (Cli::command(), vec![]);
    cli.build();
    collect(&cli, None, &mut entries);
    entries[0]
        .paragraphs
        .push("Without a command it is a chat in this directory, with the flags of `segue run`.".into());
    entries
}

fn markdown() -> String {
    let mut page = String::from("# Commands\n\n<!-- Generated from crates/segue/src/args. -->\n");
    for Entry { name, usage, paragraphs, rows, shared } in entries() {
        let level = if name.split(' ').count() > 2 { "###" } else { "##" };
        page += &format!("\n{level} {name}\n\n{}\n\n```text\n{}\n```\n", paragraphs.join(" "), usage.join("\n"));
        page.extend((!rows.is_empty()).then_some("\n| Argument | Meaning |\n| --- | --- |\n"));
        for Row { spelling, meaning, .. } in rows {
            page += &format!("| `{}` | {} |\n", spelling.replace('|', "\\|"), meaning.replace('|', "\\|"));
        }
        for (earlier, flags) in shared {
            page += &format!("\nAs for [{earlier}](#{}): `{}`.\n", earlier.replace(' ', "-"), flags.join("`, `"));
        }
    }
    page
}

fn man_page() -> String {
    let (mut page, source) = (Roff::new(), concat!("segue ", env!("CARGO_PKG_VERSION")));
    page.control("TH", ["SEGUE", "1", "\"\"", source]).control("ad", ["l"]).control("nh", []);
    page.control("SH", ["NAME"]).text([roman(concat!("segue - ", env!("CARGO_PKG_DESCRIPTION")))]);
    page.control("SH", ["COMMANDS"]);
    for Entry { name, usage, paragraphs, rows, shared } in entries() {
        page.control("SS", [name.as_str()]);
        page.text(usage.into_iter().map(bold).flat_map(|line| [line_break(), line]).skip(1).collect::<Vec<_>>());
        for paragraph in paragraphs {
            page.control("PP", []).text([roman(paragraph)]);
        }
        for Row { spelling, meaning, .. } in rows {
            page.control("TP", []).text([bold(spelling)]).text([roman(meaning)]);
        }
        for (earlier, flags) in shared {
            page.control("PP", []).text([roman("As for "), bold(earlier), roman(format!(": {}.", flags.join(", ")))]);
        }
    }
    page.control("SH", ["SEE ALSO"]);
    page.text([roman("In share/doc/segue/docs, usage.md has the exit codes, and configuration.md the files.")]);
    page.render()
}

#[test]
fn the_page_of_commands_is_up_to_date() {
    expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/cli.md")].assert_eq(&markdown());
}

#[test]
fn the_man_page_is_up_to_date() {
    expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/../../packaging/segue.1")].assert_eq(&man_page());
}
