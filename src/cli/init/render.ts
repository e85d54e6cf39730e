// Fills in the files in templates/. They are Mustache with the tags <% %>, because {{ }} is GitHub's own syntax:
//   <%name%>                  a value
//   <%#name%> … <%/name%>     only if the value is set, or once for each item of a list
//   <%^name%> … <%/name%>     only if it is not set
//   <%>name%>                 a file from templates/parts/
//   <%! … %>                  a comment that is not written out
import Mustache from "mustache";

/** Values are written as they are. The caller must have checked or quoted any that come from the user. */
export function render(template: string, values: object, parts: Record<string, string> = {}): string {
  return Mustache.render(template, values, parts, { tags: ["<%", "%>"], escape: String });
}
