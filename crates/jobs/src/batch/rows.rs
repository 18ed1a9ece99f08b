//! The rows of a file of JSON Lines, or of CSV as spreadsheets save it.

use segue_model::{Document, Error, Result};
use serde_json::Value;

/// A column is found by going through all of them.
const MAX_COLUMNS: usize = 1000;
const SEPARATORS: [u8; 4] = *b",;\t|";

pub struct Table<'a> {
    name: &'a str,
    text: &'a str,
    /// How many lines came before `text`.
    skipped: usize,
    /// JSON Lines have none.
    pub separator: Option<u8>,
}

pub struct Row {
    /// From 1, not counting empty ones.
    pub number: u64,
    pub line: usize,
    pub fields: Vec<(String, Value)>,
}

/// A column's name as a template can write it.
pub fn plain_name(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

impl Row {
    pub fn get(&self, name: &str) -> Option<&Value> {
        let plain = || self.fields.iter().find(|(own, _)| plain_name(own) == plain_name(name));
        self.fields.iter().find(|(own, _)| own == name).or_else(plain).map(|(_, value)| value)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.as_str()
    }
}

type Found = Result<(usize, Vec<(String, Value)>)>;

impl<'a> Table<'a> {
    pub fn read(Document { name, text }: &'a Document) -> Result<Self> {
        let table = Self { name, text: text.trim_start_matches('\u{feff}'), skipped: 0, separator: None };
        let ending = name.rsplit('.').next().unwrap_or_default().to_lowercase();
        let is_csv = ["csv", "tsv"].contains(&&*ending);
        if ["jsonl", "ndjson", "json"].contains(&&*ending) || (!is_csv && table.text.trim_start().starts_with('{')) {
            return Ok(table);
        }
        let (first, rest) = table.text.split_once('\n').unwrap_or_default();
        if let [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', separator] =
            first.trim_end_matches('\r').trim_matches('"').as_bytes()
        {
            return Ok(Self { text: rest, skipped: 1, separator: Some(*separator), ..table });
        }
        let with = |separator| Self { separator: Some(separator), ..table };
        let width = |separator| with(separator).records().next().map_or(0, |(_, header)| header.len());
        let fits = |separator: &u8| with(*separator).rows().all(|row| row.is_ok());
        let mut splitting: Vec<_> = SEPARATORS.into_iter().filter(|separator| width(*separator) > 1).collect();
        splitting.sort_by_key(|separator| std::cmp::Reverse(width(*separator)));
        // A spreadsheet with one column leaves every other separator unquoted.
        let candidates = if splitting.is_empty() { &SEPARATORS[..] } else { &splitting };
        let mut fitting = candidates.iter().copied().filter(fits);
        match (fitting.next(), splitting.len() > 1) {
            (Some(one), true) if let Some(other) = fitting.next() => {
                let why = format!("its columns could be separated by {:?} or by {:?}", one as char, other as char);
                Err(table.fault(1, &why).hint("Say which in a first line such as: sep=;"))
            }
            (chosen, _) => Ok(with(chosen.unwrap_or(candidates[0]))),
        }
    }

    pub fn fault(&self, line: usize, why: &str) -> Error {
        Error::usage(format!("{}, line {line}: {why}", self.name))
    }

    pub fn rows(&self) -> impl Iterator<Item = Result<Row>> + Send {
        let found: Box<dyn Iterator<Item = Found> + Send> =
            if self.separator.is_some() { Box::new(self.csv_rows()) } else { Box::new(self.json_rows()) };
        found.zip(1..).map(|(found, number)| match found? {
            (line, fields) if fields.len() > MAX_COLUMNS => {
                Err(self.fault(line, &format!("it is over the limit of {MAX_COLUMNS} columns")))
            }
            (line, fields) => Ok(Row { number, line, fields }),
        })
    }

    fn json_rows(&self) -> impl Iterator<Item = Found> {
        self.text.lines().zip(1..).filter(|(text, _)| !text.trim().is_empty()).map(|(text, line)| {
            match serde_json::from_str(text) {
                Ok(Value::Object(fields)) => Ok((line, fields.into_iter().collect())),
                Ok(text @ Value::String(_)) => Ok((line, vec![("prompt".into(), text)])),
                Ok(_) => {
                    Err(self.fault(line, "it is not a JSON object").hint("JSON Lines has one object on each line."))
                }
                Err(error) => Err(self
                    .fault(line, &error.to_string().replace("line 1 ", ""))
                    .hint("JSON Lines has one object on each line.")),
            }
        })
    }

    /// Each record that is not empty, with the line on which it starts. One whose quote is never closed has no cells.
    fn records(&self) -> impl Iterator<Item = (usize, Vec<String>)> + use<'a> {
        // The reader takes an open quote to run to the end without a word, and then it swallows this.
        const END: &str = "\n\0";
        let (text, mut counted) = (self.text, (0, self.skipped + 1));
        let mut builder = csv::ReaderBuilder::new();
        let reader = builder.has_headers(false).flexible(true).delimiter(self.separator.unwrap_or(b','));
        let records = reader.from_reader(std::io::Read::chain(text.as_bytes(), END.as_bytes())).into_records();
        records.flatten().filter(|record| record.iter().any(|cell| !cell.trim().is_empty() && cell != "\0")).map(
            move |record| {
                let from = record.position().map_or(0, |position| position.byte() as usize);
                let start = text.len() - text.get(from..).unwrap_or_default().trim_start_matches(['\r', '\n']).len();
                let passed = &text[counted.0..start];
                counted = (start, counted.1 + passed.matches(['\r', '\n']).count() - passed.matches("\r\n").count());
                let is_open = record.iter().next_back().is_some_and(|last| last.ends_with(END));
                (counted.1, record.iter().filter(|_| !is_open).map(|cell| cell.replace("\r\n", "\n")).collect())
            },
        )
    }

    fn csv_rows(&self) -> impl Iterator<Item = Found> {
        let mut records = self.records();
        let (top, mut header) = records.next().unwrap_or((1, vec![String::new()]));
        header.iter_mut().for_each(|name| *name = name.trim().to_owned());
        let mut seen = std::collections::HashSet::new();
        let is_repeat = |at: &usize| !seen.insert(plain_name(&header[*at])) && !header[*at].is_empty();
        let flaw = match (0..header.len()).find(is_repeat) {
            Some(at) => Some(format!("two columns are called `{}`", header[at])),
            None => header.is_empty().then(|| "a quote is never closed".into()),
        };
        let named = header.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let rows = records.map(move |(line, cells)| {
            let unnamed = (0..cells.len())
                .find(|at| !cells[*at].trim().is_empty() && header.get(*at).is_none_or(String::is_empty));
            let miscounted = || self.fault(line, &format!("it has {} cells, and the header has {named}", cells.len()));
            match unnamed {
                _ if cells.is_empty() => Err(self.fault(line, "a quote is never closed")),
                Some(at) if at < header.len() => {
                    Err(self.fault(line, &format!("it has a value in column {}, which has no name", at + 1)))
                }
                Some(_) => Err(miscounted().hint("A cell that holds the separator needs quotes around it.")),
                None if cells.len() < named => Err(miscounted()),
                None => Ok((
                    line,
                    header
                        .iter()
                        .cloned()
                        .zip(cells.into_iter().map(Value::from))
                        .filter(|(name, _)| !name.is_empty())
                        .collect(),
                )),
            }
        });
        flaw.map(|why| Err(self.fault(top, &why))).into_iter().chain(rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(name: &str, text: &str) -> Result<Vec<(usize, String, String)>> {
        let file = Document { name: name.into(), text: text.into() };
        let table = Table::read(&file)?;
        let cells =
            |row: Row| (row.line, row.text("full_name").unwrap_or("?").into(), row.text("note").unwrap_or("?").into());
        table.rows().map(|row| row.map(cells)).collect()
    }

    #[test]
    fn every_way_of_saving_gives_the_same_rows() {
        for (text, lines) in [
            ("full_name,note\nAda,\"a, b;\nc\"\nBo,\n", [2, 4]),
            ("\u{feff}Full Name;NOTE\r\nAda;\"a, b;\r\nc\"\r\n;\r\n\r\nBo;", [2, 6]),
            ("\n Full name \tNote\t\t\rAda\t\"a, b;\nc\"\t\t\rBo\t\t\t\r", [3, 5]),
            ("sep=|\r\nfull-name|note\r\nAda|\"a, b;\nc\"\r\nBo|\r\n", [3, 5]),
            (
                "{\"full name\": \"Ada\", \"note\": \"a, b;\\nc\"}\r\n\r\n{\"Full_Name\": \"Bo\", \"note\": \"\"}",
                [1, 3],
            ),
        ] {
            let expected = vec![(lines[0], "Ada".into(), "a, b;\nc".into()), (lines[1], "Bo".into(), String::new())];
            assert_eq!(read("rows", text), Ok(expected), "{text:?}");
        }
        assert_eq!(read("a.csv", "note\nyes, sir\n").unwrap()[0].2, "yes, sir");
    }

    #[test]
    fn a_bad_row_is_named_by_its_line() {
        for (text, fault) in [
            ("a,b\n1,2\n1,2,3\n", "line 3: it has 3 cells"),
            ("a,b\r\n\"1\r\n\",2\r\n1\r\n", "line 4: it has 1 cells"),
            ("a,b\n1,\"2\n3,4\n", "line 2: a quote is never closed"),
            ("a,A\n1,2\n", "line 1: two columns"),
            ("a,,b\n1,2,3\n", "line 2: it has a value in column 2"),
            ("a,b;c\n1,2;3\n", "could be separated"),
            ("{}\n{\"a\": }\n", "line 2: expected value"),
            ("{}\n[1]\n", "line 2: it is not a JSON object"),
        ] {
            let error = read("rows", text).unwrap_err().message;
            assert!(error.contains(fault), "{error}");
        }
    }
}
