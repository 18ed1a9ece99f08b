use segue_model::Result;

use super::paint::{self, Paint, columns, one_line};
use crate::stdio;

const WIDEST_COLUMN: usize = 100;
const NARROWEST_LAST_COLUMN: usize = 16;

/// Prints aligned rows, or says `empty` on stderr. On a terminal a last column of prompts is cut short.
pub fn table<const N: usize>(header: [&str; N], rows: Vec<[String; N]>, empty: &str) -> Result<()> {
    if rows.is_empty() {
        super::tell(empty);
        return Ok(());
    }
    let stdout = std::io::stdout();
    let is_cut = paint::is_capable(&stdout) && matches!(header.last(), Some(&("PROMPT" | "TITLE" | "TEXT")));
    let mut lines = lines(header, &rows, if is_cut { paint::size(&stdout).0 } else { usize::MAX });
    lines[0] = Paint::of(&stdout).dim(&lines[0]);
    stdio::out(lines.join("\n") + "\n")
}

/// The header and the rows, with the last column cut to fit `width`.
pub fn lines<const N: usize>(header: [&str; N], rows: &[[String; N]], width: usize) -> Vec<String> {
    let widths: [usize; N] = std::array::from_fn(|at| {
        rows.iter().map(|row| columns(&one_line(&row[at], WIDEST_COLUMN))).fold(header[at].len(), usize::max)
    });
    let room = width.saturating_sub(widths[..N - 1].iter().map(|width| width + 2).sum()).max(NARROWEST_LAST_COLUMN);
    let line = |cells: [&str; N]| {
        let padded =
            cells[..N - 1].iter().zip(widths).map(|(cell, width)| pad(one_line(cell, WIDEST_COLUMN), width + 2));
        padded.chain([one_line(cells[N - 1], room)]).collect::<String>().trim_end().to_owned()
    };
    [line(header)].into_iter().chain(rows.iter().map(|row| line(row.each_ref().map(String::as_str)))).collect()
}

pub fn pad(text: String, width: usize) -> String {
    let missing = width.saturating_sub(columns(&text));
    text + &" ".repeat(missing)
}
