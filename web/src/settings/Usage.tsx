import { ChartColumn } from "lucide-preact";
import { useState } from "preact/hooks";
import { get } from "../api/client";
import type { Schemas } from "../api/types";
import { useQuery } from "../state/query";
import { baseName, clock, compact, dollars, duration } from "../ui/format";
import { Empty, Loaded, Section } from "../ui/Page";

type Row = Schemas["UsageRow"];

interface Measure {
  name: string;
  of: (row: Row) => number | null;
  show: (amount: number) => string;
  isPartial?: (row: Row) => boolean;
}

const DAYS = 30;
const DAY_MS = 86_400_000;
const TURNS: Measure = { name: "Turns", of: (row) => row.turns, show: compact };
const MEASURES: Measure[] = [
  TURNS,
  { name: "Tokens", of: (row) => row.totalTokens, show: compact, isPartial: (row) => row.tokensPartial },
  { name: "Cost", of: (row) => row.cost, show: dollars, isPartial: (row) => row.costPartial },
  { name: "Time", of: (row) => row.durationMs, show: duration },
];

function total(rows: Row[], { of, show, isPartial }: Measure) {
  const known = rows.map(of).filter((amount) => amount !== null);
  if (!known.length) return "–";
  return show(known.reduce((sum, amount) => sum + amount)) + (isPartial && rows.some(isPartial) ? "+" : "");
}

const most = (rows: Row[], measure: Measure) => Math.max(0, ...rows.map((row) => measure.of(row) ?? 0));

function Days({ rows, measure }: { rows: Row[]; measure: Measure }) {
  const last = Math.max(Date.now(), ...rows.map(({ name }) => Date.parse(name ?? "") || 0));
  const days = Array.from({ length: DAYS }, (_, at) =>
    new Date(last - (DAYS - 1 - at) * DAY_MS).toISOString().slice(0, 10),
  );
  const top = most(rows, measure);
  return (
    <figure class="chart">
      <figcaption class="dim small">
        {measure.name} a day, up to {measure.show(top)}
      </figcaption>
      <div
        class="columns"
        role="img"
        aria-label={rows.map((row) => `${row.name}: ${total([row], measure)}`).join(", ")}
      >
        {days.map((day) => {
          const own = rows.filter(({ name }) => name === day);
          return (
            <i
              key={day}
              title={`${day}: ${total(own, measure)}`}
              style={{ height: `${(100 * most(own, measure)) / (top || 1)}%` }}
            />
          );
        })}
      </div>
      <div class="cluster dim small">
        <span class="grow">{days[0]}</span>
        {days.at(-1)}
      </div>
    </figure>
  );
}

function Shares({ title, rows, measure }: { title: string; rows: Row[]; measure: Measure }) {
  return (
    <Section title={title}>
      <ul class="shares">
        {rows.map((row) => (
          <li key={row.name}>
            <span class="clip" title={row.name ?? undefined}>
              {row.name ? baseName(row.name) : "Not reported"}
            </span>
            <progress aria-hidden="true" value={measure.of(row) ?? 0} max={most(rows, measure) || 1} />
            <span>{total([row], measure)}</span>
          </li>
        ))}
      </ul>
    </Section>
  );
}

export function Usage() {
  const query = useQuery(() => get("/api/usage", { days: DAYS }), []);
  const [measure, setMeasure] = useState(TURNS);
  return (
    <Loaded query={query}>
      {({ days, agents, models, projects, limits }) =>
        days.length ? (
          <>
            <Section title={`The last ${DAYS} days`} about="A + means that some turns reported nothing.">
              {limits.map(({ agent, until }) => (
                <p key={agent} class="notice">
                  {agent} is at its limit until {clock(until)}.
                </p>
              ))}
              <div class="tiles">
                {MEASURES.map((one) => (
                  <button key={one.name} aria-pressed={one === measure} onClick={() => setMeasure(one)}>
                    <span class="dim small">{one.name}</span>
                    <strong>{total(days, one)}</strong>
                  </button>
                ))}
              </div>
              <Days rows={days} measure={measure} />
            </Section>
            <Shares title="By agent" rows={agents} measure={measure} />
            <Shares title="By model" rows={models} measure={measure} />
            <Shares title="By project" rows={projects} measure={measure} />
          </>
        ) : (
          <Empty icon={ChartColumn} title="No usage yet">
            <p>Turns, tokens, cost and time show here after the first turn.</p>
          </Empty>
        )
      }
    </Loaded>
  );
}
