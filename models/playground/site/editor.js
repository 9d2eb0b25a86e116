// The editor, and the mark that an error leaves in it.

import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import { bracketMatching, defaultHighlightStyle, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { lintGutter, setDiagnostics } from "@codemirror/lint";
import { StateEffect, StateField } from "@codemirror/state";
import { Decoration, EditorView, keymap, lineNumbers } from "@codemirror/view";

// The marked lines. They move with their text, and page.css writes the rule beside them.
const setMarked = StateEffect.define();
const marked = StateField.define({
  create: () => Decoration.none,
  update: (old, { effects, changes }) => effects.find((effect) => effect.is(setMarked))?.value ?? old.map(changes),
  provide: (field) => EditorView.decorations.from(field),
});

export class Editor {
  constructor(parent, { onEdit, onRun }) {
    const run = () => (onRun(), true);
    const freeTab = (view) => (view.setTabFocusMode(1e9), true); // until the next key; by default for two seconds only
    const keys = [{ key: "Mod-Enter", run }, { key: "Shift-Enter", run }, { key: "Escape", run: freeTab }, indentWithTab];
    this.view = new EditorView({
      parent,
      extensions: [
        lintGutter(),
        marked,
        lineNumbers(),
        history(),
        python(), // formulas look enough like it
        indentUnit.of("    "),
        bracketMatching(),
        syntaxHighlighting(defaultHighlightStyle),
        keymap.of([...keys, ...defaultKeymap, ...historyKeymap]),
        EditorView.contentAttributes.of({ "aria-label": "Your program. To leave it, press Escape and then Tab." }),
        EditorView.updateListener.of((update) => update.docChanged && onEdit()),
      ],
    });
  }

  get text() {
    return this.view.state.doc.toString();
  }

  set text(insert) {
    this.view.dispatch({ changes: { from: 0, to: this.view.state.doc.length, insert }, selection: { anchor: 0 }, scrollIntoView: true });
  }

  /** Mark a mistake at its line or lines, or with none, take the marks away. */
  mark({ message, line, lines = [line], column, rule } = {}) {
    const { state } = this.view, found = lines.filter((n) => n >= 1 && n <= state.doc.lines).map((n) => state.doc.line(n));
    const underlined = found.map(({ from, to, text }) => {
      const start = Math.max(from, Math.min(from + (column ?? text.search(/\S/)), to - 1));
      return { from: start, to, message, severity: "error" };
    });
    const whole = Decoration.line({ class: "marked", attributes: rule ? { "data-rule": rule } : {} });
    const effects = [setMarked.of(Decoration.set(found.map(({ from }) => whole.range(from)), true))];
    if (found.length) effects.push(EditorView.scrollIntoView(underlined[0].from, { y: "nearest", yMargin: 60 }));
    this.view.dispatch(setDiagnostics(state, underlined), { effects });
  }
}
