//! Hiding secrets in text that is logged or leaves the machine.

use std::borrow::Cow;
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;
use regex_lite::{Captures, Regex};
use segue_model::Environment;
use serde_json::Value;

const HIDDEN: &str = "***";
const SHORTEST: usize = 8;
const SECRET_NAMES: [&str; 7] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "CREDENTIAL", "AUTHORIZATION"];
const KEY_FORMS: &str = r"(?:sk-|[sr]k_live_|gh[pousr]_|github_pat_|glpat-|xox[abp]-|AIza|AKIA|ASIA|eyJ)[\w.-]{16,}|(?:npm|hf)_[A-Za-z0-9]{30,}";
const IN_URL: &str = r"(://[^\s/:@]*:)[^\s/@{$<%][^\s/@]*(@)";
const LABEL: &str = r#"(?i:(?:api|access|private|secret)[_-]?key|token|secret|passw(?:or)?d)["']?\s*[=:]\s*"#;

/// Text with none of these, in any case, has no match, and looking for them is far quicker than a pattern.
static CLUES: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    let clues = "key,token,secret,passw,credential,bearer ,basic ,://,sk-,k_live_,github_pat_,glpat-,npm_,hf_,xox,aiza,akia,\
                 asia,eyj,ghp_,gho_,ghu_,ghs_,ghr_";
    AhoCorasick::builder().ascii_case_insensitive(true).build(clues.split(',')).ok()
});

fn has_clue(text: &str) -> bool {
    CLUES.as_ref().is_none_or(|clues| clues.is_match(text))
}

/// The groups of a pattern are what stays, around a secret.
fn pattern(forms: &[&str]) -> Option<Regex> {
    Regex::new(&forms.join("|")).ok()
}

static IN_PROSE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(&[
        r#"(\b[A-Z0-9_]*(?:KEY|TOKEN|SECRET|PASSW|CREDENTIAL)[A-Z0-9_]*=["']?)[^\s"'$*][^\s"']{5,}"#,
        r#"((?i:passw(?:or)?d)["']?\s*[=:]\s*["']?)[^\s"'$*(]{8,}"#,
        &format!(r#"((?i:bearer |authorization: basic )|{LABEL}["']?)[\w.~+/=-]{{12,}}"#),
        IN_URL,
        &format!(r"\b(?:{KEY_FORMS})"),
    ])
});

/// In source code, what follows `token =` is mostly an expression, and masking that would break the program.
static IN_CODE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    pattern(&[&format!(r#"({LABEL}["'])[^\s"'{{$<]{{12,}}(["'])"#), IN_URL, &format!(r"\b(?:{KEY_FORMS})")])
});

fn secret_variables(env: &Environment) -> impl Iterator<Item = (&String, &String)> {
    let is_secret = |name: &str| SECRET_NAMES.iter().any(|word| name.to_uppercase().contains(word));
    env.0.iter().filter(move |(name, value)| value.len() >= SHORTEST && is_secret(name))
}

/// For text that is data to a later step: hides secret variables in a way that their holder can take back.
pub fn conceal(text: &str, env: &Environment) -> String {
    secret_variables(env).fold(text.into(), |text, (name, value)| text.replace(value, &format!("⟦{name}⟧")))
}

pub fn disclose(text: &str, env: &Environment) -> String {
    secret_variables(env).fold(text.into(), |text, (name, value)| text.replace(&format!("⟦{name}⟧"), value))
}

/// Hides the values of a caller's secret variables, private keys, and anything in a well-known form of key.
pub struct Masker {
    values: Vec<String>,
    pattern: &'static LazyLock<Option<Regex>>,
}

impl Masker {
    pub fn new(env: &Environment) -> Self {
        let variables = secret_variables(env).map(|(_, value)| value.clone());
        let servers = crate::mcp::servers(env);
        let servers = servers.iter().filter_map(|server| server["secrets"].as_array()).flatten();
        let values = variables.chain(servers.filter_map(|value| Some(value.as_str()?.to_owned())));
        Self { values: values.filter(|value| value.len() >= SHORTEST).collect(), pattern: &IN_PROSE }
    }

    pub fn for_code(env: &Environment) -> Self {
        Self { pattern: &IN_CODE, ..Self::new(env) }
    }

    /// The lines stay as many as they were, and keep a patch's marks.
    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut masked = Cow::Borrowed(text);
        for value in self.values.iter().filter(|value| text.contains(*value)) {
            masked = masked.replace(value, HIDDEN).into();
        }
        if !has_clue(&masked) {
            return masked;
        }
        let mut in_private_key = false;
        let line = |line: &str| {
            let begins = line.find("PRIVATE KEY").filter(|_| line.contains("-----BEGIN "));
            let is_inside = in_private_key || begins.is_some();
            let ends = is_inside && (line.contains("-----END ") || (begins.is_none() && !is_key_material(line)));
            in_private_key = is_inside && !ends;
            let newline = &line[line.trim_end_matches(['\r', '\n']).len()..];
            match begins {
                // All of it is on this line, with its breaks escaped.
                Some(at) if ends => [&line[..at], HIDDEN, newline].concat(),
                None if in_private_key => {
                    [if line.starts_with(['+', '-', ' ']) { &line[..1] } else { "" }, HIDDEN, newline].concat()
                }
                _ => self.line(line).into_owned(),
            }
        };
        let lines: String = masked.split_inclusive('\n').map(line).collect();
        if lines == text { text.into() } else { lines.into() }
    }

    fn line<'a>(&self, line: &'a str) -> Cow<'a, str> {
        let Some(pattern) = has_clue(line).then(|| self.pattern.as_ref()).flatten() else { return line.into() };
        pattern.replace_all(line, |found: &Captures| {
            let mut kept = found.iter().skip(1).flatten().map(|part| part.as_str());
            [kept.next().unwrap_or_default(), HIDDEN, kept.next().unwrap_or_default()].concat()
        })
    }

    /// Masks every string but images and sounds, and tells whether there was anything to hide.
    pub fn value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => match self.text(text) {
                Cow::Owned(masked) => {
                    *text = masked;
                    true
                }
                Cow::Borrowed(_) => false,
            },
            Value::Array(items) => items.iter_mut().filter_map(|item| self.value(item).then_some(())).count() > 0,
            Value::Object(fields) => {
                let media = fields.contains_key("mimeType");
                let texts = fields.iter_mut().filter(|(name, _)| !(media && matches!(name.as_str(), "data" | "blob")));
                texts.filter_map(|(name, field)| self.field(name, field).then_some(())).count() > 0
            }
            _ => false,
        }
    }

    /// A field's name may be what shows that its value is a secret.
    fn field(&self, name: &str, value: &mut Value) -> bool {
        let short =
            value.as_str().filter(|text| (12..1000).contains(&text.len()) && !text.contains(char::is_whitespace));
        if short.is_some_and(|text| self.line(&format!("{name}={text}")) == format!("{name}={HIDDEN}")) {
            *value = HIDDEN.into();
            return true;
        }
        self.value(value)
    }
}

/// Whether a line could be part of a private key's body, or of its headers.
fn is_key_material(line: &str) -> bool {
    let long_word = line.split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c)).any(|word| word.len() >= 16);
    long_word || line.trim().len() < 24 || line.contains("Proc-Type:")
}

pub fn mask(text: &str, env: &Environment) -> String {
    Masker::new(env).text(text).into_owned()
}

pub fn masked(mut value: Value, env: &Environment) -> Value {
    // The usual reply is not worth a look at the environment.
    if value != serde_json::json!({"stopReason": "end_turn"}) {
        Masker::new(env).value(&mut value);
    }
    value
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_are_masked_and_the_rest_is_kept() {
        let env = Environment(
            [("my_token", "hunter2hunter2"), ("HOME", "/home/me")].map(|(a, b)| (a.into(), b.into())).into(),
        );
        let text = "hunter2hunter2 in /home/me: sk-ant-0123456789abcdef0123, Bearer abcdefghijklmnop, pg://me:pw@db";
        assert_eq!(mask(text, &env), "*** in /home/me: ***, Bearer ***, pg://me:***@db");
        for start in "sk- rk_live_ ghp_ github_pat_ glpat- npm_ hf_ xoxb- AIza AKIA ASIA eyJ".split(' ') {
            assert_eq!(mask(&format!("a {start}0123456789abcdef0123456789abcdef"), &env), "a ***");
        }
        for line in [
            "SECRET_KEY=django9!x",
            "DB_PASSWD=Tr0ub4dor&3",
            "password: hunter2pw",
            "Authorization: Basic dXNlcjpwYXNzd29yZA==",
        ] {
            assert_eq!(
                mask(line, &env),
                format!("{}***", &line[..=line.trim_end_matches('=').rfind([' ', '=']).unwrap()])
            );
        }
        assert_eq!(mask("redis://:s3cret@host", &env), "redis://:***@host");
        let image = json!({"mimeType": "image/png", "data": "a/AIza0123456789abcdef"});
        assert_eq!(masked(json!([image, {"apiKey": "abcdefghijklmnop"}]), &env), json!([image, {"apiKey": "***"}]));
    }

    #[test]
    fn a_patch_keeps_its_shape_and_its_names() {
        let patch = "+token = oauth2_client.fetch_token(env.npm_config_user_agent, f'pg://{user}:{password}@db')\n+password = 'c0rrect-h0rse-battery'\n \
            -----BEGIN RSA PRIVATE KEY-----\n+MIIEowIBAAKCAQEA0123456789\n+end=\n -----END RSA PRIVATE KEY-----\n+x\n";
        let expected =
            patch.replace("c0rrect-h0rse-battery", "***").replace("MIIEowIBAAKCAQEA0123456789\n+end=", "***\n+***");
        assert_eq!(Masker::for_code(&Environment::default()).text(patch), expected);
    }
}
