interface Props<Value extends string> {
  label: string;
  of: Record<Value, string>;
  value: Value;
  onChange: (value: Value) => unknown;
}

export function Segments<Value extends string>({ label, of, value, onChange }: Props<Value>) {
  return (
    <div class="segments" role="group" aria-label={label}>
      {(Object.keys(of) as Value[]).map((one) => (
        <button key={one} type="button" aria-pressed={one === value} onClick={() => onChange(one)}>
          {of[one]}
        </button>
      ))}
    </div>
  );
}
