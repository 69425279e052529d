import { z } from 'zod';

/** What an exported feed has beside its options. */
export const exportedSchema = z.object({ paused: z.boolean(), inline: z.array(z.string().min(1)) }).partial();
