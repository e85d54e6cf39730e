export function up(database) {
  database.notes = [{ text: "Welcome" }];
}
