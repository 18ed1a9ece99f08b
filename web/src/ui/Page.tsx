import { ChevronLeft, type LucideIcon } from "lucide-preact";
import type { ComponentChildren } from "preact";
import type { Query } from "../state/query";
import { Button } from "./Button";
import { Problem } from "./Problem";

interface Heading {
  title: string;
  subtitle?: string;
  /** Where the arrow leads on a narrow screen. */
  back?: string;
  tools?: ComponentChildren;
}

export function Header({ title, subtitle, back, tools }: Heading) {
  return (
    <header class="bar">
      {back && (
        <a class="button quiet icon back" href={back} aria-label="Back">
          <ChevronLeft />
        </a>
      )}
      <div class="grow">
        <h1 class="clip">{title}</h1>
        {subtitle && <p class="clip dim small">{subtitle}</p>}
      </div>
      {tools}
    </header>
  );
}

export function Page({ children, isWide, ...heading }: Heading & { children: ComponentChildren; isWide?: boolean }) {
  return (
    <div class="pane">
      <Header {...heading} />
      <div class="scroll" tabIndex={0}>
        <div class={`page ${isWide ? "wide" : ""}`}>{children}</div>
      </div>
    </div>
  );
}

export function Section({
  title,
  about,
  tools,
  children,
}: {
  title: string;
  about?: string;
  tools?: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <section class="stack">
      <div class="cluster nowrap">
        <div class="grow">
          <h2>{title}</h2>
          {about && <p class="dim">{about}</p>}
        </div>
        {tools}
      </div>
      {children}
    </section>
  );
}

export function Tabs({
  label,
  base,
  names,
  current,
}: {
  label: string;
  base: string;
  names: Record<string, string>;
  current: string;
}) {
  return (
    <nav class="tabs" aria-label={label}>
      {Object.entries(names).map(([id, name]) => (
        <a key={id} href={`${base}/${id}`} aria-current={id === current ? "page" : undefined}>
          {name}
        </a>
      ))}
    </nav>
  );
}

export function Empty({
  icon: Icon,
  title,
  children,
}: {
  icon: LucideIcon;
  title: string;
  children?: ComponentChildren;
}) {
  return (
    <div class="empty">
      <Icon />
      <strong>{title}</strong>
      {children}
    </div>
  );
}

export const Loading = () => (
  <div class="loading" role="status" aria-label="Loading">
    <i />
    <i />
    <i />
  </div>
);

export function Loaded<Data>({ query, children }: { query: Query<Data>; children: (data: Data) => ComponentChildren }) {
  if (query.data.value !== undefined) return <>{children(query.data.value)}</>;
  if (!query.error.value) return <Loading />;
  return (
    <div class="stack">
      <Problem error={query.error.value} />
      <div>
        <Button onClick={query.reload}>Try again</Button>
      </div>
    </div>
  );
}
