import { useEffect, useRef, useState } from "preact/hooks";
import { request, setToken } from "../api";
import { sentence } from "../format";

/** The token lasts as long as the tab, and is never part of an address or a cookie. */
export function SignIn({ done }: { done: () => void }) {
  const [error, setError] = useState("");
  const field = useRef<HTMLInputElement>(null);
  useEffect(() => field.current?.focus(), []);
  const check = (event: Event) => {
    event.preventDefault();
    setToken(field.current!.value.trim());
    request("health", {}).then(done, (failure: Error) => {
      setToken(null);
      setError(sentence(failure.message));
    });
  };
  return (
    <form class="card sign-in" onSubmit={check}>
      <h1>Sign in</h1>
      <p class="muted">
        This collector needs one of the tokens in its <code>--tokens</code> file. Ask whoever runs
        it.
      </p>
      <label>
        Token
        <input
          ref={field}
          type="password"
          required
          pattern="\s*[!-~]+\s*"
          autocomplete="current-password"
        />
      </label>
      {error && (
        <p role="alert" class="problem">
          {error}
        </p>
      )}
      <button class="primary">Sign in</button>
    </form>
  );
}
