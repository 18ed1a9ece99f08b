import { Check, Field, Form, type Entries } from "../ui/Form";

type Choice = string | { const: string; title?: string };

interface Property {
  type?: string;
  title?: string;
  description?: string;
  default?: string | number | boolean | string[];
  enum?: Choice[];
  oneOf?: Choice[];
  anyOf?: Choice[];
  items?: Property;
}

interface FormSchema {
  properties?: Record<string, Property>;
  required?: string[];
}

function choicesOf(property: Property) {
  const { enum: plain, oneOf, anyOf } = property.items ?? property;
  return (plain ?? oneOf ?? anyOf ?? []).map((choice) =>
    typeof choice === "object"
      ? { value: choice.const, title: choice.title ?? choice.const }
      : { value: choice, title: choice },
  );
}

function Input({ name, property, required }: { name: string; property: Property; required: boolean }) {
  const [label, choices, initial] = [property.title ?? name, choicesOf(property), property.default];
  if (property.type === "boolean") return <Check name={name} label={label} checked={initial === true} />;
  if (property.type === "array" && choices.length) {
    return (
      <fieldset>
        <legend>{label}</legend>
        {choices.map(({ value, title }) => (
          <Check
            key={value}
            name={name}
            value={value}
            label={title}
            checked={Array.isArray(initial) && initial.includes(value)}
          />
        ))}
      </fieldset>
    );
  }
  return (
    <Field label={label} help={property.description}>
      {choices.length ? (
        <select name={name} required={required}>
          <option value="">{initial ? `Default: ${String(initial)}` : "Choose"}</option>
          {choices.map(({ value, title }) => (
            <option key={value} value={value}>
              {title}
            </option>
          ))}
        </select>
      ) : (
        <input name={name} required={required} defaultValue={String(initial ?? "")} />
      )}
    </Field>
  );
}

/** The daemon reads and checks the values, as it does those typed in a terminal. */
export function AskForm({
  schema,
  onSubmit,
}: {
  schema: FormSchema;
  onSubmit: (values: Record<string, unknown>) => unknown;
}) {
  const properties = Object.entries(schema.properties ?? {});
  function valueOf(entries: Entries, name: string, property: Property) {
    if (property.type === "boolean") return entries.has(name);
    return property.type === "array" && choicesOf(property).length ? entries.texts(name) : entries.text(name);
  }
  return (
    <Form
      submit="Answer"
      onSubmit={(entries) =>
        onSubmit(Object.fromEntries(properties.map(([name, property]) => [name, valueOf(entries, name, property)])))
      }
    >
      {properties.map(([name, property]) => (
        <Input
          key={name}
          name={name}
          property={property}
          required={!!schema.required?.includes(name) && property.default === undefined}
        />
      ))}
    </Form>
  );
}
