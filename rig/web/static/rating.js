import { button, element } from "../player/dom.js";
import { call } from "./server.js";

function field({ id, label, options, optional }, given = "") {
  const input = options.length
    ? element(
        "select",
        {},
        ["", ...options].map((option) => new Option(option, option, false, option === String(given))),
      )
    : element("input", { value: given, maxLength: 2000 });
  Object.assign(input, { name: id, required: !optional });
  return element("label", { className: "question" }, label, input);
}

// True once its answers are saved, and false if the rater puts it off.
export function askForm(take, form) {
  return new Promise((resolve) => {
    const problem = element("p", { className: "fail", role: "alert" });
    const questions = form.questions.map((question) => field(question, form.answers?.[question.id]));
    const buttons = element(
      "p",
      {},
      element("button", {}, "Save"),
      button("Later", () => dialog.close()),
    );
    const fields = element("form", {}, element("h2", {}, form.title), questions, problem, buttons);
    const dialog = element("dialog", {}, fields);
    fields.onsubmit = async (event) => {
      event.preventDefault();
      const answers = Object.fromEntries(new FormData(fields));
      try {
        await call("rating", { take: take.id, rater: take.rater, form: form.id, answers });
        form.answers = answers;
        dialog.close("saved");
      } catch (error) {
        problem.textContent = error.message;
      }
    };
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "saved");
    };
    document.body.append(dialog);
    dialog.showModal();
  });
}

export async function askUnanswered(take) {
  for (const form of take.forms) if (!form.answers && !(await askForm(take, form))) return false;
  return true;
}
