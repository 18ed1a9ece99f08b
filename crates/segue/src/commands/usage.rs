use segue_client::Client;
use segue_model::{Result, UsageQuery, UsageReport, UsageRow, rfc3339};

use crate::{context, stdio, view};

const BAR_COLUMNS: u64 = 24;

pub async fn usage(mut client: Client, days: u32, here: bool, json: bool) -> Result<()> {
    let report = client.usage(&UsageQuery { days: Some(days), within: here.then(context::cwd).transpose()? }).await?;
    if json {
        return stdio::json(&report);
    }
    let UsageReport { days: daily, projects, agents, models, limits } = report;
    if daily.is_empty() {
        view::tell(&format!("No turn has ended in the last {}.", view::count(days, "day")));
    }
    for (heading, rows) in [("DAY", daily), ("PROJECT", projects), ("AGENT", agents), ("MODEL", models)]
        .into_iter()
        .filter(|(_, rows)| !rows.is_empty())
    {
        let most = rows.iter().filter_map(|row| row.total_tokens).max().unwrap_or_default().max(1);
        stdio::out(if heading == "DAY" { "" } else { "\n" })?;
        view::table(
            [heading, "TURNS", "TOKENS", "COST", "TIME", ""],
            rows.into_iter().map(|row| cells(row, most)).collect(),
            "",
        )?;
    }
    for limit in limits {
        let (left, time) = (view::rough_time(limit.until.saturating_sub(context::now())), rfc3339::format(limit.until));
        let reset = if limit.stated {
            format!("It resets in {left}, at {time}")
        } else {
            format!("Its reset is unknown; it is tried again in {left}")
        };
        stdio::out(format!("\n{} is at its limit. {reset}.\n", view::inert(&limit.agent)))?;
    }
    Ok(())
}

fn cells(row: UsageRow, most: u64) -> [String; 6] {
    let known = |sum: Option<String>, partial| {
        sum.map_or("unknown".into(), |sum| if partial { format!("at least {sum}") } else { sum })
    };
    [
        row.name.unwrap_or("unknown".into()),
        row.turns.to_string(),
        known(row.total_tokens.map(view::grouped), row.tokens_partial),
        known(row.cost.map(|cost| cost.to_string()), row.cost_partial),
        view::exact_time(row.duration_ms),
        "█".repeat((row.total_tokens.unwrap_or_default() * BAR_COLUMNS).div_ceil(most) as usize),
    ]
}
