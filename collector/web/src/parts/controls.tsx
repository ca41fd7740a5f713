// Controls whose state is a parameter of the address.
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { amend, change, changed, type Query } from "../route";

/** The address lags behind the keys, so it sets the text only while nobody types. */
export function Search({ value = "", label }: { value?: string; label: string }) {
  const field = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    if (document.activeElement !== field.current) field.current!.value = value;
  });
  return (
    <input
      ref={field}
      type="search"
      aria-label={label}
      placeholder={`${label}  ( / )`}
      onInput={(event) => amend({ search: event.currentTarget.value })}
    />
  );
}

export function Switch({
  name,
  label,
  on,
  also,
}: {
  name: string;
  label: string;
  on: boolean;
  also?: Query;
}) {
  const [checked, setChecked] = useState(on);
  useEffect(() => setChecked(on), [on]);
  const flip = () => {
    setChecked(!checked);
    change({ ...also, [name]: !checked });
  };
  return (
    <label class="inline">
      <input type="checkbox" checked={checked} onChange={flip} />
      {label}
    </label>
  );
}

export function Segments(props: {
  name: string;
  value: string;
  choices: Record<string, string>;
  also?: Query;
}) {
  return (
    <span class="segments">
      {Object.entries(props.choices).map(([value, label]) => (
        <a
          href={changed({ ...props.also, [props.name]: value })}
          aria-current={value === props.value}
        >
          {label}
        </a>
      ))}
    </span>
  );
}

/** Takes effect on Enter, or when it loses the focus. What is typed outlasts a redraw. */
export function Field(props: {
  label: string;
  value?: string;
  placeholder?: string;
  set: (text: string) => void;
}) {
  const [text, setText] = useState(props.value ?? "");
  useEffect(() => setText(props.value ?? ""), [props.value]);
  return (
    <label class="inline">
      {props.label}
      <input
        class="short"
        value={text}
        placeholder={props.placeholder}
        onInput={(event) => setText(event.currentTarget.value)}
        onChange={(event) => props.set(event.currentTarget.value.trim())}
      />
    </label>
  );
}

export function Choice(props: {
  label: string;
  value: string;
  choices: string[][];
  set: (value: string) => void;
}) {
  return (
    <label class="inline">
      {props.label}
      <select value={props.value} onChange={(event) => props.set(event.currentTarget.value)}>
        {props.choices.map(([value, text]) => (
          <option value={value}>{text}</option>
        ))}
      </select>
    </label>
  );
}

export const matches = (text: string, search = "") =>
  text.toLowerCase().includes(search.toLowerCase());
