// Sends changes to the server in the order in which they were made, and holds Undo and Redo.
import { $, setError } from "./dom.js";
import { STOPPED, post, requestJson } from "./server.js";

export class Edits {
  /** Whether a change is on its way. States that arrive meanwhile may be from before it. */
  isPending = false;
  #queue = Promise.resolve();
  #typedIn; // The field that has been typed in since the last change. Ctrl+Z there undoes the typing.
  #state;

  /** `onState` is called with the server's state after each change. */
  constructor(onState) {
    this.onState = onState;
    for (const direction of ["undo", "redo"]) $(direction).onclick = () => this.send(direction);
    document.addEventListener("input", ({ target }) => (this.#typedIn = target));
    document.addEventListener("keydown", (event) => this.#onKey(event));
  }

  /** Make a change, and resolve to whether that worked. `body` is called in its turn, and `done` with the reply. */
  send(route, body = () => null, done = () => {}) {
    this.#typedIn = null;
    this.#queue = this.#queue.then(async () => {
      let state, error;
      let worked = false;
      document.body.ariaBusy = this.isPending = true;
      try {
        const reply = await post(route, body());
        done(reply);
        [state, worked] = [reply.state, true];
      } catch (failure) {
        error = failure.message === STOPPED ? null : failure.message; // The long poll says so while it is true.
        state = await requestJson("state").catch(() => null);
      }
      document.body.ariaBusy = this.isPending = false;
      this.onState(state ?? this.#state);
      setError("edit", error);
      return worked;
    });
    return this.#queue;
  }

  /** Take a state of the server. A save of the recipe outdates the error of a change that was refused. */
  update(state) {
    if (state.recipe?.saved !== this.#state?.recipe?.saved) setError("edit", null);
    this.#state = state;
    for (const [direction, word] of [["undo", "Undo"], ["redo", "Redo"]]) {
      const label = state.recipe?.[direction];
      $(direction).disabled = !label;
      $(direction).textContent = label ? `${word} ${label}` : word;
    }
    $("history").hidden = !state.editable;
    $("read-only").hidden = state.editable || !state.recipe;
    $("read-only").textContent = state.locked ? "To edit, open the address that cook serve printed." : "To edit, serve it with --edit.";
  }

  #onKey(event) {
    const { target, ctrlKey, metaKey, shiftKey } = event;
    const key = event.key?.toLowerCase();
    if (!(ctrlKey || metaKey) || !["z", "y"].includes(key) || !this.#state?.editable) return;
    if (target === this.#typedIn && target.matches("[type=text], [type=search]")) return;
    event.preventDefault(); // The browser would undo the last typing, even in a field that lacks the focus.
    const direction = key === "y" || shiftKey ? "redo" : "undo";
    if (this.isPending || this.#state.recipe[direction]) this.send(direction);
  }
}
