use serde_json::json;

use super::*;

fn context(text: &str) -> Value {
    value(&json!({"text": text, "list": [1, text, null], "row": {"a b": {"deep": [true, 0.5]}}}))
}

#[test]
fn fuzz_template() {
    segue_fuzz::check("template", |bytes| {
        let source = String::from_utf8_lossy(bytes);
        assert_eq!(
            render("<{{ text }}>", context(&source)),
            Ok(format!("<{source}>")),
            "a value is read as a template"
        );
        assert_eq!(render("{{ list }}", context(&source)), Ok(json!([1, source, null]).to_string()));

        let rendered = render(&source, context("{{ 7 * 191 }}"));
        assert!(names(&source, false).is_ok() || rendered.is_err());
        assert!(rendered.is_err() || rendered.is_ok_and(|text| text.len() <= 64 * MAX_STEPS as usize));
        let evaluated = evaluate(&source, context("no")).map(|value| holds(&value));
        assert!(names(&source, true).is_ok() || evaluated.is_err());
    });
}

#[test]
fn a_template_that_is_built_to_be_deep_or_vast_is_refused() {
    let chains = |count: usize| {
        let tails = ["+1", ".a", "|list", "[0]", " or 1", " if 1 else 1", " is true", "()"];
        let chains = tails.map(|tail| format!("{{{{ text{} }}}}", tail.repeat(count)));
        chains.into_iter().chain([
            format!("{{{{ {}1 }}}}", "not ".repeat(count)),
            format!("{{{{ {}1 }}}}", "-".repeat(count)),
            format!("{{% if 0 %}}{}{{% endif %}}", "{% elif 0 %}".repeat(count - 1)),
            format!("{}{{{{ text }}}}", "{% set text = text, %}".repeat(count)),
        ])
    };
    for source in chains(MAX_OPERATORS) {
        assert!(names(&source, false).err().is_none_or(|fault| !fault.why.contains("operators")), "{source}");
        assert!(render(&source, context("")).err().is_none_or(|fault| !fault.why.contains("operators")));
    }
    let too_long = chains(50_000).map(|source| (source, "limit of 500 operators"));
    let others = [
        ("{% set list = [list, list] %}".repeat(60) + "{{ list }}", "1000000 parts"),
        ("{% set a = text * 9000000 %}{{ [a, a] }}".into(), "16 MiB"),
        ("{% set text = text ~ text %}".repeat(60), "limit of 1000000 steps"),
        ("{% for x in [1] recursive %}{{ loop([[x]]) }}{% endfor %}".into(), "cannot be recursive"),
        ("{% set n = namespace() %}{% set n.a = n %}{{ n }}".into(), "namespace is unknown"),
        ("{{ {[1]: 2} }}".into(), "key must be a string"),
    ];
    for (source, expected) in too_long.chain(others) {
        let why = render(&source, context("x")).unwrap_err().why;
        assert!(why.contains(expected), "{why}");
    }
}
