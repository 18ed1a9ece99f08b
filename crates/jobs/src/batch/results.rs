//! A batch's rows, in their order, each with its result.

use std::io::Write;

use segue_hub::Hub;
use segue_model::{Batch, Error, Result, ResultsFormat, TaskInfo};
use serde_json::{Value, json};

use super::rows::{Row, Table};

const COLUMNS: [&str; 7] = ["outcome", "output", "detail", "agent", "thread", "durationMs", "cost"];

/// A spreadsheet takes a cell for text if it begins with an apostrophe.
fn cell(value: Option<&Value>) -> String {
    let text = match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => text.clone(),
        Some(other) => other.to_string(),
    };
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    let start = text.trim_start_matches(|c: char| c.is_whitespace() || c.is_control());
    if !is_number && start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
        format!("'{text}")
    } else {
        text
    }
}

pub fn write_results(hub: &Hub, job: &str, batch: &Batch, format: ResultsFormat, out: &mut impl Write) -> Result<()> {
    let table = Table::read(&batch.file)?;
    let failed = |error: &dyn std::fmt::Display| Error::internal(format!("cannot write the results: {error}"));
    let mut results = table.rows().map(|row| -> Result<(Row, TaskInfo)> {
        let row = row?;
        let task = hub.store().task(job, &row.number.to_string())?.unwrap_or(row.task());
        Ok((row, task))
    });
    if !matches!(format, ResultsFormat::Csv | ResultsFormat::Tsv) {
        return results.try_for_each(|result| {
            let (row, task) = result?;
            let mut line = json!(task);
            if format == ResultsFormat::JsonLines {
                line = COLUMNS.iter().chain(&["tokens"]).map(|name| (*name, line[name].take())).collect();
                (line["row"], line["line"], line["input"]) =
                    (row.number.into(), row.line.into(), row.fields.into_iter().collect());
            }
            writeln!(out, "{line}").map_err(|error| failed(&error))
        });
    }
    let mut inputs: Vec<String> = vec![];
    for row in table.rows() {
        let new: Vec<_> = row?.fields.into_iter().map(|(name, _)| name).filter(|name| !inputs.contains(name)).collect();
        inputs.extend(new);
    }
    // By the mark, spreadsheets know that it is UTF-8.
    out.write_all("\u{feff}".as_bytes()).map_err(|error| failed(&error))?;
    // Whoever saves with semicolons has a spreadsheet that reads them.
    let separator =
        if format == ResultsFormat::Tsv { b'\t' } else { table.separator.filter(|own| *own == b';').unwrap_or(b',') };
    let mut builder = csv::WriterBuilder::new();
    let mut out = builder.delimiter(separator).quote_style(csv::QuoteStyle::NonNumeric).from_writer(out);
    let is_taken = |name: &str| inputs.iter().any(|input| input.eq_ignore_ascii_case(name));
    let own = COLUMNS.map(|name| if is_taken(name) { format!("result {name}") } else { name.into() });
    out.write_record(inputs.iter().chain(&own).map(|name| cell(Some(&json!(name))))).map_err(|error| failed(&error))?;
    results.try_for_each(|result| {
        let (row, task) = result.map(|(row, task)| (row, json!(task)))?;
        let given = inputs.iter().map(|name| row.fields.iter().find(|(own, _)| own == name).map(|(_, value)| value));
        out.write_record(given.chain(COLUMNS.map(|name| task.get(name))).map(cell)).map_err(|error| failed(&error))
    })?;
    out.flush().map_err(|error| failed(&error))
}
