const SHELLS: [&str; 4] = ["sh", "bash", "zsh", "dash"];

/// Whether `line`, which an agent wants a terminal to run, is the command that was `granted`.
/// Agents wrap what was approved in `sh -c`, and in `cd DIR &&` to a directory that is `inside`; nothing else may differ.
pub fn same_command(granted: &str, line: &str, inside: &impl Fn(&str) -> bool) -> bool {
    let (granted, line) = (granted.trim(), line.trim());
    let after_cd = || after_cd(line).filter(|(directory, _)| inside(directory)).map(|(_, rest)| rest.to_owned());
    let inner = shell_script(line).or_else(after_cd);
    granted == line
        || inner.is_some_and(|inner| same_command(granted, &inner, inside))
        || same_plain_words(granted, line)
}

fn shell_script(line: &str) -> Option<String> {
    let [shell, flag, script] = <[String; 3]>::try_from(shlex::split(line)?).ok()?;
    let is_shell = SHELLS.contains(&shell.rsplit('/').next()?) && matches!(flag.as_str(), "-c" | "-lc");
    // Only when the line is exactly how those three words are quoted does no outer shell find more in it.
    (is_shell && shlex::try_join([shell.as_str(), &flag, &script]).ok()? == line).then_some(script)
}

fn after_cd(line: &str) -> Option<(&str, &str)> {
    let (directory, rest) = line.strip_prefix("cd ")?.split_once(" && ")?;
    let quoted = directory.strip_prefix('\'').and_then(|inner| inner.strip_suffix('\''));
    quoted
        .map_or(directory.chars().all(plain), |inner| !inner.contains('\''))
        .then_some((quoted.unwrap_or(directory), rest))
}

/// The same words in other quotes, as when a program and its arguments are sent apart.
fn same_plain_words(granted: &str, line: &str) -> bool {
    let requoted = shlex::split(granted).and_then(|words| shlex::try_join(words.iter().map(String::as_str)).ok());
    requoted.is_some_and(|requoted| requoted == line)
}

fn plain(c: char) -> bool {
    c.is_alphanumeric() || "/._-".contains(c)
}

#[cfg(test)]
mod tests {
    fn same_command(granted: &str, line: &str) -> bool {
        super::same_command(granted, line, &|directory| directory != "/elsewhere")
    }

    fn in_shell(script: &str) -> String {
        shlex::try_join(["/bin/bash", "-c", script]).unwrap()
    }

    #[test]
    fn wrappers_do_not_change_a_command() {
        let granted = "echo 'a b' > c.txt";
        assert!(same_command(granted, granted));
        assert!(same_command(granted, &in_shell(granted)));
        assert!(same_command(granted, &in_shell(&format!("cd '/my project' && {granted}"))));
        assert!(same_command(r#"git commit -m "a b""#, "git commit -m 'a b'"));
    }

    #[test]
    fn nothing_rides_along_on_a_grant() {
        for line in [
            "ls; rm x",
            "rm x && ls",
            "cd $(rm x) && ls",
            "cd 'a'$(rm x)'b' && ls",
            "cd a; rm x && ls",
            "lsof",
            "cd /elsewhere && ls",
        ] {
            assert!(!same_command("ls", line), "{line}");
            assert!(!same_command("ls", &in_shell(line)), "{line}");
        }
        assert!(!same_command("ls", "$(rm)/sh -c ls"));
        assert!(!same_command("echo ';' rm x", "echo ; rm x"));
    }
}
